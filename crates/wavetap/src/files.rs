//! The files that a command reads and writes, checked against each other before it does its work.

use std::cell::OnceCell;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use wavetap_object::{Input, Observer, Search, Uri};
use wavetap_output::{Error, FileId, Inputs, check_distinct, check_writable, is_standard_output};
use wavetap_runtime::job::BufferFiles;

#[derive(Default)]
pub(crate) struct Files {
    /// Code, programs, scripts and reports, which no output may replace.
    inputs: Inputs,
    /// The files that fill buffers. Only a buffer's own result may replace one, as in `io:FILE:FILE`.
    data: Inputs,
    /// The directories that are searched for code, and the files with code that they turn out to hold.
    directories: Vec<Uri>,
    in_directories: OnceCell<Inputs>,
    outputs: Vec<Output>,
}

struct Output {
    path: PathBuf,
    is_in_place: bool,
}

impl Files {
    /// Starts with the command's INPUT arguments.
    pub fn with_code<'a>(arguments: impl IntoIterator<Item = &'a OsString>) -> Result<Self> {
        let mut files = Self::default();
        for argument in arguments {
            files.read_code(Uri::from_argument(argument)?);
        }
        Ok(files)
    }

    pub fn read_code(&mut self, uri: Uri) -> &mut Self {
        self.inputs.add(uri.path());
        self.directories.extend(uri.path().is_some_and(Path::is_dir).then_some(uri));
        self
    }

    pub fn read(&mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> &mut Self {
        self.inputs.add(paths);
        self
    }

    /// Adds a program that will be run, and the files among its arguments.
    pub fn run(&mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.inputs.add_command(words);
        self
    }

    pub fn write(&mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> &mut Self {
        self.outputs.extend(paths.into_iter().map(|path| Output { path: path.as_ref().into(), is_in_place: false }));
        self
    }

    pub fn buffers<'a>(&mut self, buffers: impl IntoIterator<Item = BufferFiles<'a>>) -> &mut Self {
        for BufferFiles { input, result } in buffers {
            self.data.add(input);
            let is_in_place = |result| input.is_some_and(|input| FileId::of(input) == FileId::of(result));
            self.outputs.extend(result.map(|path| Output { path: path.into(), is_in_place: is_in_place(path) }));
        }
        self
    }

    /// Fails if an output would replace an input or another output, or cannot be written.
    pub fn check(&self) -> Result<()> {
        self.check_names()?;
        Ok(self.outputs.iter().try_for_each(|output| check_writable(&output.path))?)
    }

    /// Like [`Files::check`], for outputs whose folders may not exist yet.
    pub fn check_names(&self) -> Result<()> {
        check_distinct(self.outputs.iter().map(|output| output.path.as_path()))?;
        for Output { path, is_in_place } in &self.outputs {
            self.check_not_read(path)?;
            if !is_in_place {
                self.data.check(path)?;
            }
        }
        Ok(())
    }

    /// Fails if `output` would replace one of the inputs that fill no buffer.
    pub fn check_not_read(&self, output: &Path) -> Result<(), Error> {
        self.inputs.check(output)?;
        // Other files in an input directory, such as the result of an earlier launch, are no inputs. Since that is the
        // usual case, the directories are only searched if the output's old file holds code.
        let holds_code = || Input::open(&Uri::file(output)).is_ok_and(|file| !file.contents().bundles.is_empty());
        if !self.directories.is_empty() && output.is_file() && holds_code() {
            self.in_directories.get_or_init(|| files_with_code(&self.directories)).check(output)?;
        }
        Ok(())
    }

    /// Whether one of the outputs goes to standard output.
    pub fn uses_standard_output(&self) -> bool {
        self.outputs.iter().any(|output| is_standard_output(&output.path))
    }

    /// The inputs that fill no buffer, for outputs whose names are only known later.
    pub fn inputs(&self) -> &Inputs {
        &self.inputs
    }
}

fn files_with_code(directories: &[Uri]) -> Inputs {
    /// The command's own search reports what cannot be read.
    struct Silent;
    impl Observer for Silent {
        fn problem(&self, _: wavetap_object::Error) {}
    }
    let mut files = Inputs::default();
    _ = Search::new(directories.to_vec(), Arc::new(Silent)).for_each(|found| {
        files.add(found.entry.uri().path());
        anyhow::Ok(())
    });
    files
}
