//! Turns the return addresses of this process's own threads into functions and source lines.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use wavetap_findings::{CodeLocation, StackFrame, frames_of};
use wavetap_object::elf::{Elf, SectionKind, SegmentKind, SymbolKind};
use wavetap_object::sources::is_toolchain_header;
use wavetap_object::{DebugInfo, MappedFile, Mapping, Process};

/// The starts of the names of the libraries that lie between a program's call and wavetap.
const RUNTIME_LIBRARIES: [&str; 2] = ["libamdhip64", "libhsa-runtime"];

/// Reads each file only once. It never calls the dynamic loader, so the driver's threads can use it.
#[derive(Default)]
pub(crate) struct HostSymbolizer {
    mappings: Vec<Mapping>,
    files: HashMap<PathBuf, Option<HostFile>>,
}

struct HostFile {
    /// For each loaded segment: its offset in the file, its size there, and its address.
    segments: Vec<[u64; 3]>,
    /// Each function's addresses and its name.
    functions: Vec<(std::ops::Range<u64>, String)>,
    debug_info: Option<DebugInfo>,
}

impl HostSymbolizer {
    /// The place from which the program has called the runtime, given a whole stack.
    pub(crate) fn locate(&mut self, return_addresses: &[u64]) -> CodeLocation {
        if self.mappings.is_empty() {
            self.mappings = Process::new(std::process::id()).mappings().unwrap_or_default();
        }
        let in_file = |address: u64| {
            let Mapping { range, file, .. } = self.mappings.iter().find(|it| it.range.contains(&address))?;
            file.as_ref().map(|(path, offset)| (path.as_path(), offset + (address - range.start)))
        };
        let own = in_file((Self::locate as *const ()).addr() as u64).map(|(path, _)| path);
        let is_named = |path: &Path, start: &str| {
            path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(start.as_bytes()))
        };
        let is_runtime = |path: &Path| Some(path) == own || RUNTIME_LIBRARIES.iter().any(|name| is_named(path, name));
        // The call is the instruction before the one that it returns to.
        let calls = return_addresses.iter().filter_map(|address| in_file(address.wrapping_sub(1)));
        let calls = calls.filter(|(path, _)| !is_runtime(path)).take_while(|(path, _)| !is_named(path, "libc.so"));

        let (mut location, mut frames) = (CodeLocation::default(), Vec::new());
        for (path, offset) in calls {
            location.uri.get_or_insert_with(|| path.display().to_string());
            match self.files.entry(path.to_owned()).or_insert_with(|| HostFile::read(path)) {
                Some(file) => frames.extend(file.frames_at(offset)),
                None => frames.push(StackFrame { address: offset, ..StackFrame::default() }),
            }
        }
        // HIP's headers wrap `hipMalloc` and others in templates, which users do not think of as calls.
        let wrappers = frames.iter().take_while(|it| it.file.as_deref().is_some_and(is_toolchain_header)).count();
        frames.drain(..if wrappers < frames.len() { wrappers } else { 0 });
        location.set_frames(frames);
        location
    }
}

impl HostFile {
    fn read(path: &Path) -> Option<Self> {
        let bytes = MappedFile::new(&File::open(path).ok()?, path).ok()?;
        let elf = Elf::parse(&bytes).ok()?;
        let loaded = elf.segments().iter().filter(|segment| segment.kind == SegmentKind::LOAD);
        let table = elf.section_by_kind(SectionKind::SYMTAB).or(elf.section_by_kind(SectionKind::DYNSYM));
        let symbols = table.and_then(|table| elf.symbols_in(table).ok()).unwrap_or_default();
        let functions = symbols.into_iter().filter(|symbol| symbol.kind == SymbolKind::FUNC);
        Some(Self {
            segments: loaded.map(|segment| [segment.offset, segment.data.len() as u64, segment.address]).collect(),
            functions: functions.map(|it| (it.value..it.value.saturating_add(it.size), it.name.into_owned())).collect(),
            debug_info: DebugInfo::load(&elf).ok(),
        })
    }

    fn frames_at(&self, offset: u64) -> Vec<StackFrame> {
        let segment = self.segments.iter().find(|[start, size, _]| offset.wrapping_sub(*start) < *size);
        let address = segment.map_or(offset, |[start, _, address]| address.wrapping_add(offset - start));
        let symbol = self.functions.iter().find(|(addresses, _)| addresses.contains(&address));
        frames_of(address, symbol.map(|(_, name)| &**name), self.debug_info.as_ref(), None)
    }
}
