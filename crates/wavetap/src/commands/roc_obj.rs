//! Replacements for ROCm's scripts `roc-obj-ls` and `roc-obj-extract`, with the same arguments, columns and file names.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Parser;
use wavetap_object::{Entry, Error, Input, Uri};
use wavetap_output::OutputFile;

use crate::files::Files;
use crate::output::{self, Folder};
use crate::status;
use crate::terminal::escape;

/// Runs one of the replacements, if `program` has its name, as a symbolic link to wavetap can.
pub(crate) fn run_as(program: &Path) -> Option<Result<()>> {
    match program.file_name()?.to_str()? {
        "roc-obj-ls" => Some(List::parse().run()),
        "roc-obj-extract" => Some(Extract::parse().run()),
        _ => None,
    }
}

/// List the URIs of the code objects in host programs (wavetap's version of ROCm's script)
#[derive(Parser)]
#[command(name = "roc-obj-ls", after_help = "Example:\n  roc-obj-ls -v librocrand.so")]
struct List {
    /// Print a heading for each bundle
    #[arg(short)]
    verbose: bool,
    /// Accepted and ignored. ROCm's script prints debugging output for it.
    #[arg(short, hide = true)]
    debug: bool,
    /// The programs or libraries to list
    #[arg(value_name = "EXECUTABLE")]
    files: Vec<PathBuf>,
}

impl List {
    fn run(self) -> Result<()> {
        let mut out = output::stdout();
        let report = |error: Error| status::report(&error.into());
        for file in &self.files {
            let Ok(contents) = Input::open(&Uri::file(file)).map(|input| input.contents()).map_err(report) else {
                continue;
            };
            if contents.bundles.is_empty() && contents.errors.is_empty() {
                report(Error::NothingReadable.within(file.display()));
            }
            contents.errors.into_iter().for_each(report);
            for bundle in contents.bundles {
                if self.verbose {
                    writeln!(out, "{:8}{:40}{:>35}", "Bundle#", "Entry ID:", "URI:")?;
                }
                for entry in bundle.all_entries().into_iter().filter_map(|entry| entry.map_err(report).ok()) {
                    write_row(&mut out, &entry)?;
                }
                if self.verbose {
                    writeln!(out)?;
                }
            }
        }
        Ok(out.flush()?)
    }
}

fn write_row(out: &mut dyn Write, entry: &Entry) -> io::Result<()> {
    let id = entry.id().map_or_else(|| format!("hipv4-amdgcn-amd-amdhsa--{}", entry.target_name()), str::to_owned);
    // ROCm's script does not percent-encode these characters in a path.
    let decode = |uri: String, it: char| uri.replace(&format!("%{:02X}", it as u8), it.encode_utf8(&mut [0; 4]));
    let uri = "!$&'()*+,:;=@[]".chars().fold(entry.uri().to_string(), decode);
    writeln!(out, "{:<8}{:40}{:28}{uri}", entry.bundle().number(), escape(&id), "")
}

/// Write the bytes that URIs name to files called NAME-offsetN-sizeN.co (wavetap's version of ROCm's script)
#[derive(Parser)]
#[command(
    name = "roc-obj-extract",
    after_help = "Example:\n  roc-obj-ls a.out | awk '/gfx90a/ {print $3}' | roc-obj-extract -o objects"
)]
struct Extract {
    /// An existing directory to write to; - writes to standard output
    #[arg(short, value_name = "PATH", default_value = ".")]
    output: PathBuf,
    /// Say what is extracted
    #[arg(short)]
    verbose: bool,
    /// The code objects to extract; more URIs are read from standard input, one a line, unless that is a terminal
    #[arg(value_name = "URI")]
    uris: Vec<String>,
}

impl Extract {
    fn run(mut self) -> Result<()> {
        let to_stdout = self.output == Path::new("-");
        ensure!(to_stdout || self.output.is_dir(), "the directory {} does not exist", self.output.display());
        if !io::stdin().is_terminal() {
            let lines = io::read_to_string(io::stdin())?;
            self.uris.extend(lines.lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned));
        }
        ensure!(!self.uris.is_empty(), "no URI was given, as an argument or on standard input");
        let mut files = Files::default();
        self.uris.iter().filter_map(|text| text.parse().ok()).for_each(|uri| _ = files.read_code(uri));
        files.write(to_stdout.then_some(&self.output)).check()?;
        let mut printed = to_stdout.then(|| OutputFile::create(&self.output)).transpose()?;
        let (mut folder, mut written, mut log) = (Folder::new(&self.output, &files), HashSet::new(), Vec::new());
        for text in &self.uris {
            let input = match text.parse().and_then(|uri| Input::open(&uri)) {
                Ok(input) if input.bytes().is_empty() => continue,
                Ok(input) => input,
                Err(error) => {
                    status::report(&error.into());
                    continue;
                }
            };
            if let Some(out) = &mut printed {
                out.write_all(input.bytes())?;
            } else if written.insert(input.uri().clone()) {
                let path = folder.write(&file_stem(text, &input), "co", input.bytes())?;
                if self.verbose {
                    writeln!(log, "Extract request: {} to {}", input.uri(), escape(&path.to_string_lossy()))?;
                }
            }
        }
        OutputFile::commit_all(printed)?;
        // The log is printed after all files are written, so that a closed pipe cannot stop the extraction.
        output::print(|out| out.write_all(&log))
    }
}

/// The name of an extracted file, without its extension. As in ROCm's script, the offset and size are spelled as they
/// are in `text`.
fn file_stem(text: &str, input: &Input) -> OsString {
    let mut stem = input.uri().file_name();
    let whole = input.uri().part(0, input.bytes().len() as u64);
    for (level, span) in whole.spans().iter().enumerate() {
        for (key, value) in [("offset", span.offset), ("size", span.size.unwrap_or(0))] {
            let attributes = text.split_once(['#', '?']).map_or("", |(_, range)| range).split('&');
            let typed =
                attributes.filter_map(|it| it.strip_prefix(key)?.strip_prefix('=')).next().filter(|_| level == 0);
            stem.push(format!("-{key}{}", typed.map_or_else(|| value.to_string(), str::to_owned)));
        }
    }
    stem
}
