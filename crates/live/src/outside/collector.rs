//! Arranges for a program to load the tools, and gathers what they have found once it has ended.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::process::Command;
use std::{env, io};

use tempfile::TempDir;
use wavetap_output::{HeldSignals, SharedDescriptor, Stream, is_regular_file, run_directory};

use super::journals::Collected;
use super::options::OutputSource;
use super::{Error, ToolOptions, ToolResults};
use crate::protocol::{DIRECTORY_VARIABLE, Instrumentation, SharedDirectory};

/// The tools of one run, from before its program starts until that has ended.
pub struct Collector {
    options: ToolOptions,
    instrumentation: Instrumentation,
    sources: Vec<OutputSource>,
    directory: SharedDirectory,
    _pipes: Vec<Stream>,
    _temporary: TempDir,
    /// This field is dropped last, so that the directory is gone before a signal can end the process.
    signals: HeldSignals,
}

impl Collector {
    /// Checks the options, and sets the environment that makes the ROCm runtime in `program` load `library`. That must
    /// be this executable, whose `OnLoad` calls [`install`](crate::install).
    ///
    /// From here on, Ctrl-C and similar signals are held back, until a handler replaces that or until the
    /// [`HeldSignals`] that [`Collector::finish`] returns are dropped. They would leave the temporary directory behind.
    pub fn attach(program: &mut Command, library: &Path, options: ToolOptions) -> Result<Self, Error> {
        // A process has one set of tools, so of two runs inside each other only one can ask for any.
        let outer = SharedDirectory::of_this_process().and_then(|directory| directory.instrumentation().ok());
        let has_outer_tools = outer.is_some_and(|outer| outer.is_requested);
        if has_outer_tools && !options.is_empty() {
            return Err(Error::Nested);
        }
        let (mut instrumentation, sources) = options.translate()?;

        let signals = HeldSignals::start();
        let temporary = run_directory::create().map_err(Error::TemporaryDirectory)?;
        let directory = SharedDirectory(temporary.path().to_owned());
        let pipes = share_streams(&directory, &mut instrumentation).map_err(Error::TemporaryDirectory)?;
        directory.prepare(&instrumentation, library).map_err(Error::TemporaryDirectory)?;
        // Otherwise the program stays with the outer run's tools, and this collector gets nothing.
        if !has_outer_tools {
            let others = env::var_os("HSA_TOOLS_LIB").filter(|others| !others.is_empty());
            let libraries: Vec<_> = others.into_iter().chain([quoted(library.as_os_str())]).collect();
            program.env(DIRECTORY_VARIABLE, temporary.path()).env("HSA_TOOLS_LIB", libraries.join(OsStr::new(" ")));
            // Without this, a runtime that was built for rocprofiler's newer interface loads no tool.
            program.env("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1");
        }
        Ok(Self { options, instrumentation, sources, directory, _pipes: pipes, _temporary: temporary, signals })
    }

    /// Reads what the program's processes have left. `pid` is the ID of the first of them, and `cut_short` says why the
    /// program did not do all its work, if it did not.
    ///
    /// Drop the signals once the results are saved.
    pub fn finish(self, pid: u32, cut_short: Option<&str>) -> (ToolResults, HeldSignals) {
        let results = match self.collect(pid) {
            Ok(collected) => ToolResults::new(collected, &self.options, &self.sources, cut_short),
            Err(error) => ToolResults { errors: vec![error], ..ToolResults::default() },
        };
        (results, self.signals)
    }

    fn collect(&self, pid: u32) -> Result<Collected, Error> {
        let mut collected = Collected::read(&self.directory, &self.instrumentation).map_err(Error::Unreadable)?;

        // A stream that no process has opened may still hold the output of an earlier run. A name that differs from
        // process to process is left to those processes, if there were any.
        let streams = self.instrumentation.streams().filter(|name| name.fixed().is_some() || !collected.has_processes);
        for path in streams.filter_map(|name| name.expand(pid).ok()).filter(|path| is_regular_file(path)) {
            collected.stale.extend(self.directory.open_stream(&path, &collected.inputs).err());
        }

        // A tool that was asked for gets a report, even if no process has used the GPU.
        if collected.reports.is_empty() && !self.options.plan.tools.is_empty() {
            let name = self.instrumentation.report.as_ref().map(|name| name.expand(pid)).transpose()?;
            collected.reports.entry(name).or_default();
        }
        Ok(collected)
    }
}

/// Lets the program's processes reach the streams that are descriptors of this process, and returns the named pipes,
/// which this process must keep open.
fn share_streams(directory: &SharedDirectory, instrumentation: &mut Instrumentation) -> io::Result<Vec<Stream>> {
    let (mut descriptors, mut pipes) = (Vec::new(), Vec::new());
    for (name, path) in instrumentation.streams().filter_map(|name| Some((name, name.fixed()?))) {
        match SharedDescriptor::named(&path)? {
            Some(descriptor) => descriptors.push((name.clone(), descriptor)),
            None => pipes.extend(directory.keep_pipe_open(&path)?),
        }
    }
    instrumentation.descriptors = descriptors;
    Ok(pipes)
}

/// Quotes a path for `HSA_TOOLS_LIB`. ROCr splits that at spaces outside quotes, and takes a backslash as an escape.
fn quoted(path: &OsStr) -> OsString {
    let escaped =
        path.as_bytes().iter().flat_map(|&byte| b"\"\\".contains(&byte).then_some(b'\\').into_iter().chain([byte]));
    OsString::from_vec([b'"'].into_iter().chain(escaped).chain([b'"']).collect())
}
