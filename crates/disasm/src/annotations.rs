//! What a listing shows besides the instructions: labels, the names of targets, source lines and live registers.

use std::io::Write;

use wavetap_object::text::escape;

use crate::live::LiveRegisters;
use crate::regions::{Region, Scan};
use crate::source::LineChange;
use crate::symbols::Symbols;

pub(crate) struct Annotations<'a> {
    pub region: &'a Region<'a>,
    pub symbols: &'a Symbols<'a>,
    /// By address: the file's own labels, and a numbered one for each other place that is jumped to.
    pub labels: Vec<(u64, Label<'a>)>,
    /// By address: each instruction that jumps, calls or finishes computing an address, with that target.
    pub references: Vec<(u64, u64)>,
    pub relocations: Vec<(u64, &'a str)>,
    pub line_changes: &'a [LineChange],
    pub live: Option<LiveRegisters<'a>>,
}

#[derive(Clone, Copy)]
pub(crate) enum Label<'a> {
    Named(&'a str),
    Numbered(usize),
}

impl Label<'_> {
    pub fn write(self, out: &mut Vec<u8>) {
        match self {
            Self::Named(name) => out.extend_from_slice(escape(name).as_bytes()),
            Self::Numbered(number) => _ = write!(out, ".L{number}"),
        }
    }
}

impl<'a> Annotations<'a> {
    /// `references` are those that go through registers, which only an analysis finds.
    pub fn new(
        region: &'a Region<'a>,
        scan: &Scan,
        mut references: Vec<(u64, u64)>,
        symbols: &'a Symbols<'a>,
        line_changes: &'a [LineChange],
        live: Option<LiveRegisters<'a>>,
    ) -> Self {
        let addresses = region.address..region.address_at(region.bytes.len());
        let far_jumps = references.iter().filter(|(address, _)| region.is_indirect_jump_at(*address));
        let mut targets: Vec<u64> = scan.branches.iter().chain(far_jumps).map(|&(_, target)| target).collect();
        targets.sort_unstable();
        targets.dedup();
        let own = symbols.labels(region.section, addresses.clone());
        let mut labels: Vec<_> = own.map(|(address, name)| (address, Label::Named(name))).collect();
        targets.retain(|target| addresses.contains(target) && labels.binary_search_by_key(target, |it| it.0).is_err());
        labels.extend(targets.into_iter().zip((1..).map(Label::Numbered)));
        labels.sort_by_key(|&(address, _)| address);
        references.extend(&scan.branches);
        references.sort_by_key(|&(address, _)| address);
        let relocations = symbols.relocations(region.section, addresses).collect();
        Annotations { region, symbols, labels, references, relocations, line_changes, live }
    }

    /// Writes the name of a target: its label, or else its symbol.
    pub fn write_name(&self, out: &mut Vec<u8>, target: u64) {
        match self.labels.binary_search_by_key(&target, |label| label.0) {
            Ok(index) => self.labels[index].1.write(out),
            Err(_) => out.extend_from_slice(self.symbols.describe(self.region.section, target).as_bytes()),
        }
    }
}

/// The annotations that have yet to be printed.
pub(crate) struct Pending<'a> {
    labels: &'a [(u64, Label<'a>)],
    references: &'a [(u64, u64)],
    relocations: &'a [(u64, &'a str)],
    line_changes: &'a [LineChange],
}

/// The annotations of one instruction.
pub(crate) struct Due<'a> {
    pub labels: &'a [(u64, Label<'a>)],
    pub reference: Option<u64>,
    pub relocation: Option<&'a str>,
    pub line_changes: &'a [LineChange],
}

impl<'a> Pending<'a> {
    pub fn new(Annotations { labels, references, relocations, line_changes, .. }: &'a Annotations<'a>) -> Self {
        Self { labels, references, relocations, line_changes }
    }

    /// The address of the next one.
    pub fn next_address(&self) -> u64 {
        let label = self.labels.first().map_or(u64::MAX, |it| it.0);
        let reference = self.references.first().map_or(u64::MAX, |it| it.0);
        let relocation = self.relocations.first().map_or(u64::MAX, |it| it.0);
        label.min(reference).min(relocation).min(self.line_changes.first().map_or(u64::MAX, |it| it.address))
    }

    /// Takes those before the address `end`.
    pub fn take(&mut self, end: u64) -> Due<'a> {
        fn take<'a, T>(rest: &mut &'a [T], is_due: impl Fn(&T) -> bool) -> &'a [T] {
            rest.split_off(..rest.iter().take_while(|it| is_due(it)).count()).unwrap_or_default()
        }
        Due {
            labels: take(&mut self.labels, |it| it.0 < end),
            reference: take(&mut self.references, |it| it.0 < end).first().map(|it| it.1),
            relocation: take(&mut self.relocations, |it| it.0 < end).first().map(|it| it.1),
            line_changes: take(&mut self.line_changes, |it| it.address < end),
        }
    }
}
