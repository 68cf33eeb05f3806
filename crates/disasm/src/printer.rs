//! Prints the listing of all code that a search finds.

use std::io::{self, Write};

use rayon::prelude::*;
use wavetap_analysis::Program;
use wavetap_object::{EntryKind, Found, Search};

use crate::error::{Error, Observer, Result};
use crate::lines::{Format, Palette};
use crate::listing::{Details, Listing, Parsed, Task, Worker};
use crate::ordered;
use crate::regions::Region;
use crate::source::Sources;

/// Code objects are printed in groups of this many bytes, so that small ones keep all threads busy too.
const GROUP_BYTES: usize = 16 << 20;
const MAX_GROUP_OBJECTS: usize = 256;
const MUCH_CODE: usize = 1 << 17;
/// Source lines and live registers are worked out for this many bytes of code at a time. That bounds the memory.
const DETAILED_BYTES: usize = 1 << 20;
/// What is live in a device function depends on all its callers. They are analysed together up to this size.
const WHOLE_PROGRAM_BYTES: usize = 8 << 20;

/// What a listing shows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    /// A line of JSON for each instruction, in place of text.
    pub json: bool,
    /// Escape sequences for colour in the text.
    pub coloured: bool,
    /// The file and line that instructions come from.
    pub line_numbers: bool,
    /// The text of those lines.
    pub source: bool,
    /// The registers that are live at each instruction.
    pub live: bool,
}

impl Style {
    fn shows_lines(self) -> bool {
        self.line_numbers || self.source
    }
}

/// Writes the listing of what `search` finds, on all cores, and flushes `out`.
pub fn write_listing(
    search: &Search,
    style: Style,
    out: &mut (dyn Write + Send),
    observer: &dyn Observer,
) -> Result<()> {
    let format = match style.json {
        true => Format::Json { shows_lines: style.shows_lines() },
        false => Format::Text(Palette::new(style.coloured)),
    };
    let workers = (0..rayon::current_num_threads()).map(|_| Worker::new()).collect::<io::Result<_>>()?;
    let mut printer = Printer { style, format, workers, out, observer };
    let (mut group, mut bytes, mut printed, mut skipped) = (Vec::new(), 0, false, None);
    search.for_each(|found| {
        if found.entry.kind() != EntryKind::Elf {
            skipped =
                Some(Error::NoMachineCode { uri: found.entry.uri().to_string(), kind: found.entry.kind().name() });
            return Ok::<_, Error>(());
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
    printer.out.flush()?;
    match skipped {
        Some(error) if !printed => return Err(error),
        Some(error) => observer.note(error.to_string()),
        None => {}
    }
    Ok(())
}

struct Printer<'a> {
    style: Style,
    format: Format,
    workers: Vec<Worker>,
    out: &'a mut (dyn Write + Send),
    observer: &'a dyn Observer,
}

impl Printer<'_> {
    fn print(&mut self, group: Vec<Found>) -> io::Result<()> {
        if group.iter().any(|found| found.entry.bytes().len() > MUCH_CODE && !found.is_narrowed()) {
            self.workers.iter().for_each(|worker| worker.table.expect_much_code());
        }
        let parsed: Vec<_> = group.par_iter().map(Parsed::new).collect();
        let parsed: Vec<_> =
            parsed.into_iter().zip(&group).filter_map(|(it, found)| self.or_report(it, found)).collect();
        let listings: Vec<_> = parsed.par_iter().map(Listing::new).collect();
        let listings: Vec<_> =
            listings.into_iter().zip(&parsed).filter_map(|(it, parsed)| self.or_report(it, parsed.found)).collect();
        if self.style.live || self.style.shows_lines() {
            listings.iter().try_for_each(|listing| self.print_details(listing))?;
        } else {
            self.run(listings.iter().flat_map(|listing| listing.tasks(0..listing.regions.len(), None)).collect())?;
        }
        group.iter().for_each(|found| found.entry.release());
        Ok(())
    }

    fn print_details(&mut self, listing: &Listing<'_>) -> io::Result<()> {
        let (Style { line_numbers, source, live, .. }, parsed) = (self.style, listing.parsed);
        let Some(mut sources) =
            self.or_report(Sources::new(&parsed.object, line_numbers, source, self.observer), parsed.found)
        else {
            return Ok(());
        };
        let has_device_function = listing.regions.iter().any(|region| region.function.is_some_and(|it| !it.is_kernel));
        let is_small = parsed.functions.iter().map(|it| it.code.len()).sum::<usize>() <= WHOLE_PROGRAM_BYTES;
        let is_whole = live && has_device_function && is_small;
        for range in listing.divide(0..listing.regions.len(), if is_whole { usize::MAX } else { DETAILED_BYTES }) {
            let regions = &listing.regions[range.clone()];
            let line_changes = regions.iter().map(|region| sources.line_changes(region)).collect();
            let Some(line_changes) = self.or_report(line_changes, parsed.found) else { break };
            let program =
                live.then(|| analyse(parsed, regions, is_whole)).and_then(|it| self.or_report(it, parsed.found));
            let details = Details { first_region: range.start, line_changes, program };
            self.run(listing.tasks(range, Some(&details)).collect())?;
        }
        Ok(())
    }

    fn run(&mut self, tasks: Vec<Task<'_, '_>>) -> io::Result<()> {
        ordered::write_in_order(&tasks, &mut self.workers, self.out, |task, worker, piece| {
            task.print(&self.format, worker, piece)
        })
    }

    fn or_report<T>(&self, result: Result<T>, found: &Found) -> Option<T> {
        result.map_err(|error| self.observer.problem(found.entry.uri(), error)).ok()
    }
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
