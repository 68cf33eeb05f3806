//! The source lines that instructions come from.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use wavetap_object::sources::RequestedSources;
use wavetap_object::{Checksum, CodeObject, DebugInfo, SourceLocation};

use crate::error::{Observer, Result};
use crate::regions::Region;

/// From `address` on, the code belongs to another line, or to none.
pub(crate) struct LineChange {
    pub address: u64,
    pub location: Option<SourceLocation>,
    /// What a listing prints there.
    pub comments: Vec<String>,
}

/// The source line of the instruction at `address`.
pub(crate) fn location_at(changes: &[LineChange], address: u64) -> Option<&SourceLocation> {
    changes[..changes.partition_point(|change| change.address <= address)].last()?.location.as_ref()
}

pub(crate) struct Sources<'a> {
    observer: &'a dyn Observer,
    debug_info: DebugInfo,
    shows_line_numbers: bool,
    shows_text: bool,
    checksums: HashMap<PathBuf, Checksum>,
    files: RequestedSources,
}

impl<'a> Sources<'a> {
    pub fn new(
        object: &CodeObject<'_>,
        shows_line_numbers: bool,
        shows_text: bool,
        observer: &'a dyn Observer,
    ) -> Result<Self> {
        let debug_info = object.debug_info()?;
        if !debug_info.has_lines() && (shows_line_numbers || shows_text) {
            observer.note(format!(
                "the {} code has no line table; build it with -g or -gline-tables-only",
                object.target()
            ));
        }
        let checksums = if shows_text { debug_info.checksums() } else { HashMap::new() };
        Ok(Sources {
            observer,
            debug_info,
            shows_line_numbers,
            shows_text,
            checksums,
            files: RequestedSources::default(),
        })
    }

    pub fn line_changes(&mut self, region: &Region<'_>) -> Result<Vec<LineChange>> {
        let end = region.address_at(region.bytes.len());
        let mut changes: Vec<(u64, Option<SourceLocation>)> = Vec::new();
        for (addresses, location) in self.debug_info.rows(region.address..end)? {
            // Code after a row has no line, unless another row follows at once.
            changes.pop_if(|(address, _)| *address >= addresses.start);
            changes.extend([(addresses.start.max(region.address), location), (addresses.end, None)]);
        }
        changes.dedup_by(|(_, next), (_, last)| {
            next.as_ref().map(|it| (&it.file, it.line)) == last.as_ref().map(|it| (&it.file, it.line))
        });
        let line_changes = changes.into_iter().filter(|(address, _)| *address < end);
        Ok(line_changes
            .map(|(address, location)| LineChange { address, comments: self.comments(location.as_ref()), location })
            .collect())
    }

    fn comments(&mut self, location: Option<&SourceLocation>) -> Vec<String> {
        if !self.shows_line_numbers && !self.shows_text {
            return Vec::new();
        }
        let Some(SourceLocation { file, line, .. }) = location else { return vec!["no line".into()] };
        let text = self.shows_text.then(|| self.line(file, *line)).flatten();
        let line_number = (self.shows_line_numbers || text.is_none()).then(|| format!("{file}:{line}"));
        line_number.into_iter().chain(text).collect()
    }

    fn line(&mut self, file: &str, line: u32) -> Option<String> {
        let checksum = self.checksums.get(Path::new(file)).copied();
        Some(self.files.file(file, checksum, |note| self.observer.note(note))?.line(line)?.to_owned())
    }
}
