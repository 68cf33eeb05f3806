//! `wavetap disasm`
//!
//! A code object is cut into [`regions`]. A batch of them is scanned for branches and gets its [`notes`], and is then
//! printed in pieces on all cores by [`lines`].

mod graph;
mod lines;
mod memo;
mod notes;
mod regions;
mod source;
mod symbols;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use rayon::prelude::*;
use wavetap_isa::Isa;
use wavetap_object::{CodeObject, EntryKind, Found};
use wavetap_rewrite::analysis::Program;

use crate::files::Files;
use crate::input::{self, Filter};
use crate::status::{self, Status};
use crate::{output, terminal};
use lines::{Format, Palette, Text};
use memo::Memos;
use notes::Notes;
use regions::{Region, Scan};
use source::Sources;
use symbols::Symbols;

/// The bytes of code that are analysed together.
const BATCH: usize = 1 << 20;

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
    /// Show the source lines themselves
    #[arg(short = 'S', long)]
    source: bool,
    /// Show the registers that are live before each instruction
    #[arg(long)]
    live: bool,
    /// Draw the control flow of one function: a picture if FILE ends in .svg, or else Graphviz text
    #[arg(long, value_name = "FILE", conflicts_with_all = ["json", "live", "source", "line_numbers"])]
    cfg: Option<PathBuf>,
    /// When to use colour
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    color: clap::ColorChoice,
    /// Print one JSON object an instruction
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
        let (mut out, mut printed, mut passed_over) = (output::stdout(), false, None);
        search.for_each(|found| {
            if found.entry.kind() != EntryKind::Elf {
                passed_over = Some(found.entry);
                return anyhow::Ok(());
            }
            printed = true;
            match self.print(&found, &mut out) {
                Err(error) if error.is::<io::Error>() => return Err(error),
                Err(error) => status::report(&error.context(found.entry.uri().to_string())),
                Ok(()) => {}
            }
            Ok(())
        })?;
        if let Some(entry) = passed_over {
            let message = format!(
                "{} is {}, not machine code; `wavetap extract` writes it out",
                entry.uri(),
                entry.kind().name()
            );
            if printed { status::note(message) } else { status::report(&Status::Unsupported.error(message)) }
        }
        Ok(out.flush()?)
    }

    fn palette(&self) -> Palette {
        let coloured = match self.color {
            clap::ColorChoice::Auto => anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never,
            choice => choice == clap::ColorChoice::Always,
        };
        Palette::new(coloured)
    }

    fn print(&self, found: &Found, out: &mut dyn Write) -> Result<()> {
        let object = found.entry.code_object()?;
        let mut regions = regions::find(&object)?;
        if found.is_narrowed() {
            regions.retain(|region| region.function.as_ref().is_some_and(|function| found.wants(&function.name)));
        }
        let uri = found.entry.uri().to_string();
        let format = if self.json { Format::json(&uri)? } else { Format::Text(self.palette()) };
        if !self.json {
            writeln!(out, "{}: {}", terminal::escape(&uri), object.target())?;
        }
        let symbols = Symbols::new(&object)?;
        let mut sources = (self.line_numbers || self.source)
            .then(|| Sources::new(&object, self.line_numbers, self.source))
            .transpose()?;

        let size = regions.iter().map(|region| region.bytes.len()).sum();
        let (scanned, texts) = (Memos::new(size, ()), Memos::new(size, Text::NONE));
        // The buffers are used again, since fresh pages cost as much as printing on them.
        let (mut printed, mut ready): (Vec<Vec<u8>>, Vec<Vec<u8>>) = Default::default();
        for batch in batches(&regions, BATCH, |region| region.bytes.len()) {
            let scans: Vec<Scan> = batch.par_iter().map(|region| region.scan(&mut scanned.of_this_thread())).collect();
            let program = self.analyse(&object, batch, &scans)?;
            let marks = batch.iter().map(|region| sources.as_mut().map_or(Ok(Vec::new()), |it| it.marks(region)));
            let notes: Vec<Notes> = (batch, &scans, marks.collect::<Result<Vec<_>>>()?)
                .into_par_iter()
                .map(|(region, scan, marks)| Notes::new(region, scan, &symbols, program.as_ref(), marks, self.live))
                .collect();
            let pieces: Vec<_> =
                notes.iter().flat_map(|notes| notes.scan.pieces.iter().map(move |piece| (notes, piece))).collect();
            // Small functions share a buffer.
            let tasks: Vec<_> = batches(&pieces, regions::PIECE, |(_, piece)| piece.len()).collect();
            for group in tasks.chunks(8 * rayon::current_num_threads()) {
                // One group is written while the next is printed.
                std::mem::swap(&mut printed, &mut ready);
                printed.iter_mut().for_each(Vec::clear);
                printed.resize_with(printed.len().max(group.len()), Vec::new);
                rayon::in_place_scope(|scope| {
                    scope.spawn(|_| {
                        (group, &mut printed).into_par_iter().with_max_len(1).for_each(|(task, out)| {
                            let mut memo = texts.of_this_thread();
                            task.iter().for_each(|&(notes, piece)| format.print(notes, piece, &mut memo, out));
                        });
                    });
                    ready.iter().try_for_each(|text| out.write_all(text))
                })?;
            }
        }
        Ok(printed.iter().try_for_each(|text| out.write_all(text))?)
    }

    /// Follows the control flow of those functions that need it.
    fn analyse(&self, object: &CodeObject<'_>, batch: &[Region<'_>], scans: &[Scan]) -> Result<Option<Program>> {
        let needed = batch.iter().zip(scans).filter(|(_, scan)| self.live || scan.reads_pc);
        let places: Vec<(usize, u64)> = needed.map(|(region, _)| (region.section, region.address)).collect();
        // What is live in a device function depends on its callers, which are analysed with it.
        let with_callers =
            self.live && batch.iter().any(|region| region.function.as_ref().is_some_and(|it| !it.is_kernel));
        let is_root = |function: &wavetap_object::Function<'_>| {
            with_callers || places.binary_search(&(function.section, function.address)).is_ok()
        };
        Ok((!places.is_empty()).then(|| Program::with_roots(object, is_root)).transpose()?)
    }
}

/// Cuts `items` into runs that each just reach `limit` in size.
fn batches<T>(mut items: &[T], limit: usize, size: impl Fn(&T) -> usize) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || {
        let mut total = 0;
        let last = items.iter().position(|item| {
            total += size(item);
            total >= limit
        });
        items.split_off(..last.map_or(items.len(), |last| last + 1)).filter(|batch| !batch.is_empty())
    })
}

fn instruction_set(object: &CodeObject<'_>, wave_size: wavetap_isa::WaveSize) -> Result<Isa> {
    Isa::new(object.chip(), wave_size).map_err(|error| Status::Unsupported.error(error))
}
