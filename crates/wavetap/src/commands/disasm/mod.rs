//! `wavetap disasm`: prints machine code as llvm-objdump does, with labels, source lines and live registers.
//!
//! The code sections are divided into [`regions`], which are handled in batches to bound the memory. Each batch is
//! scanned for branch targets, gets its [`annotations`], and is then printed by [`lines`], in chunks and on all cores.
//! With `--cfg`, [`graph`] draws one function in place of all this.

mod annotations;
mod cache;
mod graph;
mod lines;
mod regions;
mod source;
mod symbols;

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
use crate::status::{self, Status};
use crate::{output, terminal};
use annotations::Annotations;
use cache::ThreadCaches;
use lines::{Format, Palette, Text};
use regions::{Region, Scan};
use source::Sources;
use symbols::Symbols;

/// The bytes of code that are analysed and printed together.
const BATCH_BYTES: usize = 1 << 20;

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
    /// Show the registers that are live before each instruction: those whose values may still be read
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
        let (mut out, mut printed, mut skipped) = (output::stdout(), false, None);
        search.for_each(|found| {
            if found.entry.kind() != EntryKind::Elf {
                skipped = Some(found.entry);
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
        if let Some(entry) = skipped {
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
        let (scan_caches, text_caches) = (ThreadCaches::new(size, ()), ThreadCaches::new(size, Text::NONE));
        // The buffers are reused, since the page faults of new memory cost as much as the formatting itself.
        let (mut printed, mut ready): (Vec<Vec<u8>>, Vec<Vec<u8>>) = Default::default();
        for batch in batches(&regions, BATCH_BYTES, |region| region.bytes.len()) {
            let scans: Vec<Scan> =
                batch.par_iter().map(|region| region.scan(&mut scan_caches.of_this_thread())).collect();
            let program = self.analyse(&object, batch, &scans)?;
            let line_changes =
                batch.iter().map(|region| sources.as_mut().map_or(Ok(Vec::new()), |it| it.line_changes(region)));
            let annotations: Vec<Annotations> = (batch, &scans, line_changes.collect::<Result<Vec<_>>>()?)
                .into_par_iter()
                .map(|(region, scan, line_changes)| {
                    Annotations::new(region, scan, &symbols, program.as_ref(), line_changes, self.live)
                })
                .collect();
            let chunks: Vec<_> = annotations
                .iter()
                .flat_map(|annotations| annotations.scan.chunks.iter().map(move |chunk| (annotations, chunk)))
                .collect();
            // Small functions share a buffer.
            let tasks: Vec<_> = batches(&chunks, regions::CHUNK_BYTES, |(_, chunk)| chunk.len()).collect();
            for group in tasks.chunks(8 * rayon::current_num_threads()) {
                // One group is written to the output while the next is formatted.
                std::mem::swap(&mut printed, &mut ready);
                printed.iter_mut().for_each(Vec::clear);
                printed.resize_with(printed.len().max(group.len()), Vec::new);
                rayon::in_place_scope(|scope| {
                    scope.spawn(|_| {
                        (group, &mut printed).into_par_iter().with_max_len(1).for_each(|(task, out)| {
                            let mut cache = text_caches.of_this_thread();
                            task.iter()
                                .for_each(|&(annotations, chunk)| format.print(annotations, chunk, &mut cache, out));
                        });
                    });
                    ready.iter().try_for_each(|text| out.write_all(text))
                })?;
            }
        }
        Ok(printed.iter().try_for_each(|text| out.write_all(text))?)
    }

    /// Builds the control-flow graphs that the listing needs: all of them for `--live`, and otherwise those of the
    /// functions that compute addresses from the program counter.
    fn analyse(&self, object: &CodeObject<'_>, batch: &[Region<'_>], scans: &[Scan]) -> Result<Option<Program>> {
        let needed = batch.iter().zip(scans).filter(|(_, scan)| self.live || scan.reads_pc);
        let starts: Vec<(usize, u64)> = needed.map(|(region, _)| (region.section, region.address)).collect();
        // What is live in a device function depends on its callers, which are analysed with it.
        let with_callers =
            self.live && batch.iter().any(|region| region.function.as_ref().is_some_and(|it| !it.is_kernel));
        let is_root = |function: &wavetap_object::Function<'_>| {
            with_callers || starts.binary_search(&(function.section, function.address)).is_ok()
        };
        Ok((!starts.is_empty()).then(|| Program::with_roots(object, is_root)).transpose()?)
    }
}

/// Splits `items` into batches. Each ends with the item that brings its total size to `limit` or more.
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
