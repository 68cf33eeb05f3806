//! `wavetap extract`: copies the code objects out of their containers.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};
use wavetap_object::{Entry, EntryKind};

use crate::files::Files;
use crate::options::input::{self, Filter};
use crate::output::{self, Folder};
use crate::terminal::escape;

/// Copy the code objects in a file to files of their own, decompressed
///
/// Each file is named after its input, bundle and target, such as librocrand.so-1-gfx90a-xnack+.co, and its path is
/// printed.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  wavetap extract librocrand.so -o objects
  wavetap extract a.out --target gfx1100 -o - | llvm-objdump -d -")]
pub(crate) struct Options {
    #[arg(value_name = "INPUT", required = true, help = input::HELP, value_hint = clap::ValueHint::AnyPath)]
    inputs: Vec<OsString>,
    /// The directory to write to, which is created if needed; with -, the one matching object goes to standard output
    #[arg(short, long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    output: PathBuf,
    #[command(flatten)]
    filter: Filter,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let (search, mut files) = (self.filter.search(&self.inputs)?, Files::with_code(&self.inputs)?);
        if wavetap_output::is_standard_output(&self.output) {
            output::refuse_terminal(&self.output)?;
            files.write([&self.output]).check()?;
            let entry = search.one_entry()?.entry;
            return Ok(wavetap_output::save(&self.output, |out| out.write_all(entry.bytes()))?);
        }
        let (mut folder, mut paths) = (Folder::new(&self.output, &files), Vec::new());
        search.for_each(|found| {
            std::fs::create_dir_all(&self.output)
                .with_context(|| format!("cannot create {}", self.output.display()))?;
            let (stem, extension) = file_name(&found.entry);
            paths.push(folder.write(stem.as_ref(), extension, found.entry.bytes())?);
            anyhow::Ok(())
        })?;
        // The paths are printed after all files are written, so that a closed pipe cannot stop the extraction.
        output::print(|out| paths.iter().try_for_each(|path| writeln!(out, "{}", escape(&path.to_string_lossy()))))
    }
}

/// The stem and extension of an entry's file. Parts of the name come from the input, so they are limited in length and
/// to harmless characters.
fn file_name(entry: &Entry) -> (String, &'static str) {
    let source = entry.bundle().uri().file_name();
    let sanitize = |text: &str, length: usize| -> String {
        let sanitize = |it: char| if it.is_ascii_alphanumeric() || "._+-".contains(it) { it } else { '_' };
        text.replace(':', "-").chars().map(sanitize).take(length).collect()
    };
    let extension = match entry.kind() {
        EntryKind::Bitcode => "bc",
        EntryKind::Spirv => "spv",
        _ => "co",
    };
    (
        format!(
            "{}-{}-{}",
            sanitize(&source.to_string_lossy(), 160),
            entry.bundle().number(),
            sanitize(&entry.target_name(), 40)
        ),
        extension,
    )
}
