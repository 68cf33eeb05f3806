//! `wavetap disasm`: prints machine code as llvm-objdump does, with labels, source lines and live registers.
//!
//! The code sections are divided into [`regions`]. A thread takes a few at a time: it looks their instructions up in
//! its [`table`], works out their [`annotations`], and prints their [`lines`]. [`ordered`] puts the text of all threads
//! together. With `--cfg`, [`graph`] draws one function in place of all this.

mod annotations;
mod graph;
mod heading;
mod lines;
mod listing;
mod live;
mod ordered;
pub(super) mod portable;
mod regions;
mod source;
mod symbols;
mod table;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use rayon::prelude::*;
use wavetap_analysis::Program;
use wavetap_isa::Isa;
use wavetap_object::{CodeObject, EntryKind, Found};

use crate::files::Files;
use crate::options::input::{self, Filter};
use crate::output;
use crate::status::{self, Status};
use lines::{Format, Palette};
use listing::{Details, Listing, Parsed, Task, Worker};
use regions::Region;
use source::Sources;

/// Code objects are printed in groups of this many bytes, so that small ones keep all threads busy too.
const GROUP_BYTES: usize = 16 << 20;
const MAX_GROUP_OBJECTS: usize = 256;
const MUCH_CODE: usize = 1 << 17;
/// Source lines and live registers are worked out for this many bytes of code at a time. That bounds the memory.
const DETAILED_BYTES: usize = 1 << 20;
/// What is live in a device function depends on all its callers. They are analysed together up to this size.
const WHOLE_PROGRAM_BYTES: usize = 8 << 20;

/// Disassemble kernels and device functions
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  wavetap disasm librocrand.so --target gfx90a --kernel init_engines
  wavetap disasm -S --live kernel.hsaco
  wavetap disasm kernel.hsaco --kernel saxpy --cfg saxpy.svg")]
pub(crate) struct Options {
    #[arg(value_name = "INPUT", required = true, help = input::HELP, value_hint = clap::ValueHint::AnyPath)]
    inputs: Vec<OsString>,
    #[command(flatten)]
    filter: Filter,
    /// Show the file and line that instructions come from
    #[arg(short, long)]
    line_numbers: bool,
    /// Show the text of the source lines that instructions come from
    #[arg(short = 'S', long)]
    source: bool,
    /// Show and count the registers whose values may still be read at each instruction, and mark where most are
    #[arg(long)]
    live: bool,
    /// Write the control-flow graph of one function to FILE: as SVG if FILE ends in .svg, and otherwise as Graphviz DOT
    #[arg(long, value_name = "FILE", conflicts_with_all = ["json", "live", "source", "line_numbers"])]
    cfg: Option<PathBuf>,
    /// When to use colour
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    color: clap::ColorChoice,
    /// Print each instruction as a JSON object on a line of its own
    #[arg(long)]
    json: bool,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let search = self.filter.search(&self.inputs)?.including_functions();
        if let Some(path) = &self.cfg {
            Files::with_code(&self.inputs)?.write([path]).check()?;
            return graph::draw(&search, path);
        }
        let format =
            if self.json { Format::Json { shows_lines: self.shows_lines() } } else { Format::Text(self.palette()) };
        let workers = (0..rayon::current_num_threads()).map(|_| Worker::new()).collect::<io::Result<_>>()?;
        let mut printer = Printer { options: &self, format, workers, out: output::stdout() };
        let (mut group, mut bytes, mut printed, mut skipped) = (Vec::new(), 0, false, None);
        search.for_each(|found| {
            if found.entry.kind() != EntryKind::Elf {
                skipped = Some(found.entry);
                return anyhow::Ok(());
            }
            (printed, bytes) = (true, bytes + found.entry.bytes().len());
            group.push(found);
            if bytes >= GROUP_BYTES || group.len() == MAX_GROUP_OBJECTS {
                bytes = 0;
                printer.print(std::mem::take(&mut group))?;
            }
            Ok(())
        })?;
        printer.print(group)?;
        if let Some(entry) = skipped {
            let message = format!(
                "{} is {}, not machine code; `wavetap extract` writes it out",
                entry.uri(),
                entry.kind().name()
            );
            printer.out.flush()?;
            if printed { status::note(message) } else { status::report(&Status::Unsupported.error(message)) }
        }
        Ok(printer.out.flush()?)
    }

    fn shows_lines(&self) -> bool {
        self.line_numbers || self.source
    }

    fn palette(&self) -> Palette {
        let coloured = match self.color {
            clap::ColorChoice::Auto => anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never,
            choice => choice == clap::ColorChoice::Always,
        };
        Palette::new(coloured)
    }
}

struct Printer<'a> {
    options: &'a Options,
    format: Format,
    workers: Vec<Worker>,
    out: Box<dyn Write + Send>,
}

impl Printer<'_> {
    fn print(&mut self, group: Vec<Found>) -> io::Result<()> {
        if group.iter().any(|found| found.entry.bytes().len() > MUCH_CODE && !found.is_narrowed()) {
            self.workers.iter().for_each(|worker| worker.table.expect_much_code());
        }
        let parsed: Vec<_> = group.par_iter().map(Parsed::new).collect();
        let parsed: Vec<_> = parsed.into_iter().zip(&group).filter_map(|(it, found)| or_report(it, found)).collect();
        let listings: Vec<_> = parsed.par_iter().map(Listing::new).collect();
        let listings: Vec<_> =
            listings.into_iter().zip(&parsed).filter_map(|(it, parsed)| or_report(it, parsed.found)).collect();
        if self.options.live || self.options.shows_lines() {
            listings.iter().try_for_each(|listing| self.print_details(listing))?;
        } else {
            self.run(listings.iter().flat_map(|listing| listing.tasks(0..listing.regions.len(), None)).collect())?;
        }
        group.iter().for_each(|found| found.entry.release());
        Ok(())
    }

    fn print_details(&mut self, listing: &Listing<'_>) -> io::Result<()> {
        let (Options { line_numbers, source, live, .. }, parsed) = (self.options, listing.parsed);
        let Some(mut sources) = or_report(Sources::new(&parsed.object, *line_numbers, *source), parsed.found) else {
            return Ok(());
        };
        let has_device_function = listing.regions.iter().any(|region| region.function.is_some_and(|it| !it.is_kernel));
        let is_small = parsed.functions.iter().map(|it| it.code.len()).sum::<usize>() <= WHOLE_PROGRAM_BYTES;
        let is_whole = *live && has_device_function && is_small;
        for range in listing.divide(0..listing.regions.len(), if is_whole { usize::MAX } else { DETAILED_BYTES }) {
            let regions = &listing.regions[range.clone()];
            let line_changes = regions.iter().map(|region| sources.line_changes(region)).collect();
            let Some(line_changes) = or_report(line_changes, parsed.found) else { break };
            let program = live.then(|| analyse(parsed, regions, is_whole)).and_then(|it| or_report(it, parsed.found));
            let details = Details { first_region: range.start, line_changes, program };
            self.run(listing.tasks(range, Some(&details)).collect())?;
        }
        Ok(())
    }

    fn run(&mut self, tasks: Vec<Task<'_, '_>>) -> io::Result<()> {
        ordered::write_in_order(&tasks, &mut self.workers, &mut self.out, |task, worker, piece| {
            task.print(&self.format, worker, piece)
        })
    }
}

fn or_report<T>(result: Result<T>, found: &Found) -> Option<T> {
    result.map_err(|error| status::report(&error.context(found.entry.uri().to_string()))).ok()
}

fn analyse(parsed: &Parsed<'_>, regions: &[Region<'_>], is_whole: bool) -> Result<Program> {
    let is_root = |function: &wavetap_object::Function<'_>| {
        is_whole
            || regions
                .binary_search_by_key(&(function.section, function.address), |it| (it.section, it.address))
                .is_ok()
    };
    let analyse = if is_whole { Program::with_symbols } else { Program::part };
    Ok(analyse(&parsed.object, &parsed.functions, is_root)?)
}

fn instruction_set(object: &CodeObject<'_>, wave_size: wavetap_isa::WaveSize) -> Result<Isa> {
    Isa::new(object.chip(), wave_size).map_err(|error| Status::Unsupported.error(error))
}
