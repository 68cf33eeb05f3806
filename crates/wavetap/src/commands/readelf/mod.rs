//! `wavetap readelf`: prints the ELF structure of code objects. The text follows GNU readelf 2.47, so that scripts
//! written for it keep working.

mod dumps;
mod dynamic;
mod got;
mod header;
mod notes;
mod sections;
mod segments;
mod symbols;

use std::collections::HashMap;
use std::ffi::OsString;
use std::fmt;
use std::io::Write;
use std::path::{self, Path, PathBuf};

use anyhow::Result;
use clap::{ArgAction, ArgGroup};
use wavetap_object::elf::Elf;
use wavetap_object::{BundleFormat, Entry, EntryKind, Error, demangle};

use crate::options::input::{self, Filter};
use crate::terminal::escape;
use crate::{output, status};

/// The heading in `--help` of the options that choose what is printed.
const PARTS: &str = "Parts to show";

/// Show the ELF structure of code objects, with GNU readelf's options and output format
#[derive(clap::Args)]
#[command(override_usage = "wavetap readelf <PART TO SHOW>... [OPTIONS] <INPUT>...")]
#[command(disable_help_flag = true, args_override_self = true, infer_long_args = true)]
#[command(group(ArgGroup::new("PARTS").required(true).multiple(true)))]
#[command(after_help = "\
Examples:
  wavetap readelf -h -n kernel.hsaco
  wavetap readelf -sW --target gfx90a librocrand.so
  wavetap readelf -x .rodata 'file:///opt/app#offset=8192&size=6872'")]
pub(crate) struct Options {
    #[arg(value_name = "INPUT", required = true, help = input::HELP, value_hint = clap::ValueHint::AnyPath)]
    inputs: Vec<OsString>,
    /// The same as -h -l -S -g -s -r -d -n -u -V -I --got-contents
    #[arg(short, long, group = "PARTS", help_heading = PARTS)]
    all: bool,
    /// The same as -h -l -S
    #[arg(short = 'e', long, group = "PARTS", help_heading = PARTS)]
    headers: bool,
    /// The file header
    #[arg(short = 'h', long, group = "PARTS", help_heading = PARTS)]
    file_header: bool,
    /// The program headers
    #[arg(short = 'l', long, visible_alias = "segments", group = "PARTS", help_heading = PARTS)]
    program_headers: bool,
    /// The section headers
    #[arg(short = 'S', long, visible_alias = "sections", group = "PARTS", help_heading = PARTS)]
    section_headers: bool,
    /// The section groups
    #[arg(short = 'g', long, group = "PARTS", help_heading = PARTS)]
    section_groups: bool,
    /// The symbol tables
    #[arg(short, long, visible_alias = "symbols", group = "PARTS", help_heading = PARTS)]
    syms: bool,
    /// The dynamic symbol table
    #[arg(long, group = "PARTS", help_heading = PARTS)]
    dyn_syms: bool,
    /// The relocations
    #[arg(short, long, group = "PARTS", help_heading = PARTS)]
    relocs: bool,
    /// The dynamic section
    #[arg(short, long, group = "PARTS", help_heading = PARTS)]
    dynamic: bool,
    /// The notes, with the metadata decoded
    #[arg(short, long, group = "PARTS", help_heading = PARTS)]
    notes: bool,
    #[arg(short, long, hide = true, group = "PARTS", help_heading = PARTS)]
    unwind: bool,
    /// The symbol version sections
    #[arg(short = 'V', long, group = "PARTS", help_heading = PARTS)]
    version_info: bool,
    /// The lengths of the hash tables' buckets
    #[arg(short = 'I', long, group = "PARTS", help_heading = PARTS)]
    histogram: bool,
    /// The global offset table
    #[arg(long, group = "PARTS", help_heading = PARTS)]
    got_contents: bool,
    /// A section's bytes, by name or number
    #[arg(short = 'x', long, value_name = "SECTION", group = "PARTS", help_heading = PARTS)]
    hex_dump: Vec<String>,
    /// A section's strings, by name or number
    #[arg(short = 'p', long, value_name = "SECTION", group = "PARTS", help_heading = PARTS)]
    string_dump: Vec<String>,
    /// Demangle the names of symbols
    #[arg(short = 'C', long)]
    demangle: bool,
    /// Do not cut names or fold lines to fit 80 columns
    #[arg(short = 'W', long)]
    wide: bool,
    #[command(flatten)]
    filter: Filter,
    /// Print help
    #[arg(short = 'H', long, action = ArgAction::Help)]
    help: Option<bool>,
}

/// The text for one object, and the notes and errors about it that go to standard error.
#[derive(Default)]
struct Listing {
    text: String,
    notes_for_user: Vec<String>,
    errors: Vec<Error>,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let several = self.inputs.len() > 1 || Path::new(&self.inputs[0]).is_dir();
        let typed: HashMap<PathBuf, &Path> =
            self.inputs.iter().filter_map(|input| Some((path::absolute(input).ok()?, input.as_ref()))).collect();
        // As GNU does, name a file as it was typed, and only if there are several.
        let title = |entry: &Entry| {
            let is_whole = entry.bundle().format() == BundleFormat::Bare
                && entry.bundle().member().is_none()
                && entry.uri().member_path().is_none();
            let path = entry.uri().path().and_then(|path| typed.get(path)).filter(|_| is_whole);
            let title = path.map_or_else(|| entry.uri().to_string(), |path| printable(&path.to_string_lossy()));
            (several || !is_whole).then_some(title)
        };
        let mut out = output::stdout();
        let print = |listing: Listing| {
            out.write_all(listing.text.as_bytes())?;
            out.flush()?;
            listing.notes_for_user.iter().for_each(status::note);
            listing.errors.into_iter().for_each(|error| status::report(&error.into()));
            anyhow::Ok(())
        };
        self.filter.search(&self.inputs)?.map_each(|found| self.listing(&found.entry, title(&found.entry)), print)
    }

    fn listing(&self, entry: &Entry, title: Option<String>) -> Result<Listing, Error> {
        if entry.kind() != EntryKind::Elf {
            let notes_for_user = vec![format!("{} is {}, not an ELF file", entry.uri(), entry.kind())];
            return Ok(Listing { notes_for_user, ..Listing::default() });
        }
        let elf = Elf::parse(entry.bytes())?;
        let mut printer = Printer { elf: &elf, wide: self.wide, demangle: self.demangle, listing: Listing::default() };
        if let Some(title) = title {
            writeln!(printer, "\nFile: {title}");
        }
        if elf.sections().is_empty() && (self.all || self.syms || self.dyn_syms || self.relocs || self.histogram) {
            let lack = "has no section table, so its symbols, relocations and hash tables are not shown";
            printer.listing.notes_for_user.push(format!("{} {lack}", entry.uri()));
        }
        let headers = self.all || self.headers;
        let header = headers || self.file_header;
        type Part<'a> = &'a dyn Fn(&mut Printer<'_>) -> Result<(), Error>;
        let parts: [(bool, Part<'_>); 13] = [
            (header, &header::write),
            (headers || self.section_headers, &|printer| sections::write(printer, header)),
            (self.all || self.section_groups, &sections::write_groups),
            (headers || self.program_headers, &|printer| segments::write(printer, header)),
            (self.all || self.dynamic, &dynamic::write),
            (self.all || self.relocs, &symbols::write_relocations),
            (self.all || self.unwind, &sections::write_unwind),
            (self.all || self.syms || self.dyn_syms, &|printer| symbols::write(printer, self.all || self.syms)),
            (self.all || self.histogram, &dynamic::write_histograms),
            (self.all || self.version_info, &dynamic::write_versions),
            (true, &|printer| dumps::write(printer, &self.hex_dump, &self.string_dump)),
            (self.all || self.got_contents, &got::write),
            (self.all || self.notes, &notes::write),
        ];
        for (_, write) in parts.into_iter().filter(|part| part.0) {
            let outcome = write(&mut printer);
            printer.listing.errors.extend(outcome.err().map(|error| entry.blame(error)));
        }
        Ok(printer.listing)
    }
}

/// Prints the parts of one object into a [`Listing`].
struct Printer<'a> {
    elf: &'a Elf<'a>,
    wide: bool,
    demangle: bool,
    listing: Listing,
}

impl Printer<'_> {
    /// Lets `write!` append, with no error to handle.
    fn write_fmt(&mut self, arguments: fmt::Arguments<'_>) {
        _ = fmt::Write::write_fmt(&mut self.listing.text, arguments);
    }

    fn is_64(&self) -> bool {
        self.elf.header().is_64()
    }

    /// The hex digits of an address.
    fn digits(&self) -> usize {
        if self.is_64() { 16 } else { 8 }
    }

    /// Like [`Self::fit`], for the name of a symbol.
    fn fit_symbol(&self, name: &str, width: usize) -> String {
        if self.demangle { self.fit(&demangle(name), width) } else { self.fit(name, width) }
    }

    /// Makes a name from the file printable, and cuts it to `width` unless `--wide` was given.
    fn fit(&self, name: &str, width: usize) -> String {
        let name = printable(name);
        if self.wide || name.len() <= width {
            name
        } else {
            name.chars().take(width - 5).chain("[...]".chars()).collect()
        }
    }
}

/// Spells control characters as GNU does, with a caret.
fn printable(name: &str) -> String {
    let mut text = String::with_capacity(name.len());
    for character in name.chars() {
        if character.is_ascii_control() {
            text.extend(['^', char::from(character as u8 ^ 0x40)]);
        } else {
            text.push(character);
        }
    }
    if text.is_ascii() { text } else { escape(&text).into_owned() }
}

fn plural<'a>(count: usize, one: &'a str, many: &'a str) -> &'a str {
    if count == 1 { one } else { many }
}

/// As C's `%#x`, which writes zero without a prefix.
fn c_hex(value: u64) -> String {
    if value == 0 { "0".to_owned() } else { format!("{value:#x}") }
}
