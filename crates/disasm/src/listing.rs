//! One code object, prepared for printing, and the tasks that its listing is divided into.

use std::io::Write;
use std::ops::Range;
use std::sync::OnceLock;

use wavetap_analysis::{Program, ReferenceCache, ReferenceFinder};
use wavetap_object::text::escape;
use wavetap_object::{CodeObject, Found, Function};

use crate::annotations::Annotations;
use crate::error::Result;
use crate::heading::Headings;
use crate::lines::{Format, RegionPrinter};
use crate::live::LiveRegisters;
use crate::ordered::Piece;
use crate::regions::{self, Region, Scan};
use crate::source::LineChange;
use crate::symbols::Symbols;
use crate::table::InstructionTable;

/// The bytes of code in a task. Its text is about 14 times as long, and should fit in a core's cache.
const TASK_BYTES: usize = 1 << 15;

/// What a [`Listing`] borrows.
pub(crate) struct Parsed<'a> {
    pub found: &'a Found,
    pub object: CodeObject<'a>,
    pub functions: Vec<Function<'a>>,
    symbols: Symbols<'a>,
}

impl<'a> Parsed<'a> {
    pub fn new(found: &'a Found) -> Result<Self> {
        let object = found.entry.code_object()?;
        let (functions, symbols) = rayon::join(|| object.functions(), || Symbols::new(&object));
        Ok(Self { found, functions: functions?, symbols: symbols?, object })
    }
}

pub(crate) struct Listing<'a> {
    pub parsed: &'a Parsed<'a>,
    pub regions: Vec<Region<'a>>,
    /// Many objects have no function that needs it.
    references: OnceLock<Option<ReferenceFinder<'a>>>,
    /// The URI as a string of JSON.
    pub quoted_uri: String,
}

/// Some regions of a listing.
pub(crate) struct Task<'t, 'a> {
    listing: &'t Listing<'a>,
    regions: Range<usize>,
    details: Option<&'t Details>,
}

/// What `--live` and source lines need. It is large, so it is made for some regions at a time.
pub(crate) struct Details {
    pub first_region: usize,
    /// For each region from that one on.
    pub line_changes: Vec<Vec<LineChange>>,
    pub program: Option<Program>,
}

/// What a thread keeps from one task to the next.
pub(crate) struct Worker {
    pub table: InstructionTable,
    scan: Scan,
    references: ReferenceCache,
    headings: Headings,
}

impl Worker {
    pub fn new() -> std::io::Result<Self> {
        let (scan, references, headings) = Default::default();
        Ok(Self { table: InstructionTable::new()?, scan, references, headings })
    }
}

impl<'a> Listing<'a> {
    pub fn new(parsed: &'a Parsed<'a>) -> Result<Self> {
        let Parsed { found, object, functions, symbols } = parsed;
        let mut regions = regions::find(object, functions, symbols)?;
        if found.is_narrowed() {
            regions.retain(|region| region.function.is_some_and(|function| found.wants(&function.name)));
        }
        let quoted_uri = serde_json::Value::from(found.entry.uri().to_string()).to_string();
        Ok(Self { parsed, regions, references: OnceLock::new(), quoted_uri })
    }

    /// Divides a range of regions into ranges, each of which ends with the region that brings it to `bytes` of code. An
    /// empty range stays one.
    pub fn divide(&self, regions: Range<usize>, bytes: usize) -> Vec<Range<usize>> {
        let (mut parts, mut start, mut size) = (Vec::new(), regions.start, 0);
        for index in regions.clone() {
            if size >= bytes {
                parts.push(start..index);
                (start, size) = (index, 0);
            }
            size += self.regions[index].bytes.len();
        }
        parts.push(start..regions.end);
        parts
    }

    pub fn tasks<'t>(
        &'t self,
        regions: Range<usize>,
        details: Option<&'t Details>,
    ) -> impl Iterator<Item = Task<'t, 'a>> {
        self.divide(regions, TASK_BYTES).into_iter().map(move |regions| Task { listing: self, regions, details })
    }

    fn references_of(&self, function: &Function<'_>, cache: &mut ReferenceCache) -> Vec<(u64, u64)> {
        let finder =
            self.references.get_or_init(|| ReferenceFinder::new(&self.parsed.object, &self.parsed.functions).ok());
        finder.as_ref().map(|finder| finder.find(function, cache)).unwrap_or_default()
    }
}

impl Task<'_, '_> {
    pub fn print(&self, format: &Format, worker: &mut Worker, piece: &mut Piece<'_, '_>) {
        let Listing { parsed: parsed @ Parsed { symbols, .. }, quoted_uri, .. } = self.listing;
        if let (Format::Text(_), 0) = (format, self.regions.start) {
            let uri = parsed.found.entry.uri().to_string();
            _ = writeln!(piece.text, "{}: {}", escape(&uri), parsed.object.target());
        }
        for index in self.regions.clone() {
            let region = &self.listing.regions[index];
            worker.table.make_room();
            region.scan(&mut worker.table, &mut worker.scan);
            let reads_pc = region.function.filter(|_| worker.scan.reads_pc);
            let references =
                reads_pc.map(|it| self.listing.references_of(it, &mut worker.references)).unwrap_or_default();
            let line_changes = self.details.map_or(&[][..], |it| &it.line_changes[index - it.first_region]);
            let live = self.details.and_then(|it| LiveRegisters::new(it.program.as_ref()?, region, line_changes));
            if let Format::Text(palette) = format {
                worker.headings.write(&mut piece.text, region, live.as_ref(), palette);
            }
            let annotations = Annotations::new(region, &worker.scan, references, symbols, line_changes, live);
            RegionPrinter { format, quoted_uri, annotations: &annotations, table: &worker.table }
                .print(&worker.scan, piece);
        }
    }
}
