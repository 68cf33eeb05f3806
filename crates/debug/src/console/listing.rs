//! Prints source lines: for `list`, for `info line`, and at a stop.

use std::path::Path;

use wavetap_object::text::escape;

use super::{Interpreter, outln};
use crate::Result;
use crate::error::command_error;
use crate::session::Location;
use crate::source::{Line, Linespec};

/// The state from which `list` with no arguments continues.
pub(super) struct Listing {
    pub(super) size: u32,
    /// The line of the last stop or listing.
    here: Option<Line>,
    /// The first and the last line that `list` has shown since the last stop.
    shown: Option<(u32, u32)>,
}

impl Default for Listing {
    fn default() -> Self {
        Self { size: 10, here: None, shown: None }
    }
}

impl Interpreter<'_> {
    /// Prints one source line, and makes it the current line for `list`.
    pub(super) fn show_line(&mut self, prefix: &str, line: &Line) -> Result<()> {
        (self.state.listing.here, self.state.listing.shown) = (Some(line.clone()), None);
        match self.state.sources.trusted_line(&line.path.to_string_lossy(), line.checksum, line.number) {
            Some(text) => outln!(self, "{prefix}{}\t{text}", line.number),
            None => outln!(self, "{prefix}{}\tin {}", line.number, line.file),
        }
        Ok(())
    }

    /// The line whose file a plain line number refers to: the last one shown, or else the start of the first kernel.
    pub(super) fn current_line(&self) -> Result<Line> {
        let program = self.symbols();
        let kernels = program.images().flat_map(|image| image.functions()).filter(|function| function.is_kernel);
        let first = || kernels.filter_map(|kernel| program.source_locations(kernel.range.start).pop()?.line).next();
        self.state.listing.here.clone().or_else(first).ok_or_else(|| match program.images().next() {
            Some(_) => {
                command_error!("The GPU code has no debug information. Compile it with -g, or use `disassemble`.")
            }
            None => command_error!("No GPU code is loaded yet, so there is no default source file. Use FILE:LINE."),
        })
    }

    pub(super) fn list(&mut self, text: &str) -> Result<()> {
        let Listing { size, shown, .. } = self.state.listing;
        let from = |first: u32| (first, first.saturating_add(size - 1));
        let up_to = |last: u32| (last.saturating_sub(size - 1).max(1), last);
        let is_last_line = |last: &str| last.trim().is_empty() || wavetap_object::parse_integer::<u32>(last).is_some();
        let range = text.rsplit_once(',').filter(|(_, last)| is_last_line(last));
        let anchor = range.map_or(text, |(first, _)| first).trim();
        let here = match anchor {
            "" | "+" | "-" => self.current_line()?,
            "." => self.line_at(&self.location("")?)?,
            _ => self.line_at(&self.location(anchor)?)?,
        };
        let (first, last) = match (text, range.map(|(_, last)| wavetap_object::parse_integer::<u32>(last)), shown) {
            (_, Some(Some(last)), _) if anchor.is_empty() => up_to(last),
            (_, Some(Some(last)), _) => (here.number, last),
            (_, Some(None), _) => from(here.number),
            ("" | "+", _, Some((_, last))) => from(last + 1),
            ("-", _, Some((1, _))) => return Err(command_error!("Already at the start of {}.", here.file)),
            ("-", _, Some((first, _))) => up_to(first - 1),
            _ => from(here.number.saturating_sub(size / 2).max(1)),
        };
        let path = here.path.to_string_lossy();
        let unreadable =
            |error| command_error!("Cannot read {}: {error}. Name its folder with `directory`.", escape(&path));
        let file = self.state.sources.requested_file(&path, here.checksum).map_err(unreadable)?;
        let count = file.line_count();
        if first > count {
            return Err(command_error!("Line number {first} out of range; \"{}\" has {count} lines.", here.file));
        }
        if file.differs_from(here.checksum) {
            outln!(self, "warning: {} has changed since it was compiled.", here.file);
        }
        for number in first..=last.min(count) {
            outln!(self, "{number}\t{}", file.line(number).unwrap_or_default());
        }
        (self.state.listing.here, self.state.listing.shown) = (Some(here), Some((first, last.min(count))));
        Ok(())
    }

    /// The line that a location names, whether it has code or not.
    fn line_at(&self, location: &Location) -> Result<Line> {
        let program = self.symbols();
        let unknown = || command_error!("{}", self.explain_no_match(location));
        let Location::Source(Linespec::Line { file, line }) = location else {
            let address = *location.resolve(program).first().ok_or_else(unknown)?;
            let found = location.source_location(program, address).line;
            return found.ok_or_else(|| command_error!("No line number information for {location}. Compile with -g."));
        };
        let any = Location::Source(Linespec::Line { file: file.clone(), line: 1 });
        let known = any.resolve(program).first().and_then(|&address| any.source_location(program, address).line);
        let (file, path, checksum) = match known {
            Some(known) => (known.file, known.path, known.checksum),
            None if Path::new(file).is_file() => (file.clone(), file.into(), None),
            None => return Err(unknown()),
        };
        Ok(Line { file, path, checksum, number: *line, range: 0..0, is_statement: true })
    }

    pub(super) fn info_line(&mut self, text: &str) -> Result<()> {
        let (location, program) = (self.location(text)?, self.session.program());
        let addresses = location.resolve(program);
        if program.images().next().is_none() {
            return Err(command_error!("GPU code has addresses only once it is loaded. Set a breakpoint, and `run`."));
        } else if addresses.is_empty() {
            return Err(command_error!("{}", self.explain_no_match(&location)));
        }
        for address in addresses {
            let Some(Line { file, number, range, .. }) = location.source_location(program, address).line else {
                outln!(self, "No line number information available for address {}", self.symbolic(address));
                continue;
            };
            let [start, end] = [range.start, range.end].map(|address| self.symbolic(address));
            outln!(self, "Line {number} of \"{file}\" starts at address {start} and ends at {end}.");
        }
        Ok(())
    }

    pub(super) fn directory(&mut self, folder: &str) -> Result<()> {
        if !Path::new(folder).is_dir() {
            return Err(command_error!("Expected a folder, not `{folder}`."));
        }
        self.state.sources.prefer(folder.into());
        Ok(())
    }
}
