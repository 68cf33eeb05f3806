//! What a listing shows besides the instructions: labels, the names of targets, live registers and the descriptor.

use std::borrow::Cow;
use std::collections::BTreeMap;

use wavetap_analysis::{Function, Liveness, Program};
use wavetap_isa::RegSet;
use wavetap_object::{KernelDescriptor, demangle};

use super::regions::{Region, Scan};
use super::source::LineChange;
use super::symbols::Symbols;
use crate::terminal;

/// The descriptor's fields are wrapped at this column.
const WIDTH: usize = 116;

pub(super) struct Annotations<'a> {
    pub region: &'a Region<'a>,
    pub scan: &'a Scan,
    pub symbols: &'a Symbols<'a>,
    /// The file's own labels, and a numbered one for each other place that is jumped to.
    pub labels: BTreeMap<u64, String>,
    pub line_changes: Vec<LineChange>,
    function: Option<&'a Function>,
    liveness: Option<Liveness>,
}

impl<'a> Annotations<'a> {
    pub fn new(
        region: &'a Region<'a>,
        scan: &'a Scan,
        symbols: &'a Symbols<'a>,
        program: Option<&'a Program>,
        line_changes: Vec<LineChange>,
        live: bool,
    ) -> Self {
        let function = program.and_then(|program| program.function_at(region.section, region.address));
        let liveness =
            program.zip(function).filter(|_| live).map(|(program, function)| program.liveness(function.id()));

        let addresses = region.address..region.address_at(region.bytes.len());
        let mut targets = scan.targets.clone();
        if let Some(function) = function {
            // Far jumps go through registers, and only the analysis knows where.
            let taken = function.blocks().iter().filter_map(|block| block.taken?.block());
            targets.extend(taken.map(|to| function.first_of(to).address));
            targets.sort_unstable();
            targets.dedup();
        }
        let own = symbols.labels(region.section, addresses.clone());
        let mut labels: BTreeMap<u64, String> =
            own.map(|(address, name)| (address, terminal::escape(name).into())).collect();
        targets.retain(|target| addresses.contains(target) && !labels.contains_key(target));
        labels.extend(targets.into_iter().zip(1..).map(|(target, number)| (target, format!(".L{number}"))));
        Annotations { region, scan, symbols, labels, line_changes, function, liveness }
    }

    /// The name of what the instruction jumps to, calls, or has finished computing the address of.
    #[inline(always)]
    pub fn reference(&self, address: u64, branch_target: Option<u64>) -> Option<Cow<'_, str>> {
        let computed = || {
            let function = self.function.filter(|_| self.scan.reads_pc)?;
            function.reference(function.index_of(address)?)
        };
        Some(self.name(branch_target.or_else(computed)?))
    }

    #[inline(never)]
    fn name(&self, target: u64) -> Cow<'_, str> {
        let label = self.labels.get(&target);
        label.map_or_else(|| self.symbols.describe(self.region.section, target).into(), Cow::from)
    }

    /// The registers that are live before an instruction. `None` without `--live`, or if no path leads to the
    /// instruction.
    #[inline]
    pub fn live(&self, address: u64) -> Option<RegSet> {
        Some(self.liveness.as_ref()?.before(self.function?.index_of(address)?).all())
    }

    /// The comments under a function's name.
    pub fn summary(&self) -> Vec<String> {
        let Some(function) = &self.region.function else { return Vec::new() };
        let demangled = Some(demangle(&function.name)).filter(|demangled| *demangled != function.name);
        let mut lines = Vec::from_iter(demangled.map(String::from));
        lines.extend(self.region.descriptor.iter().flat_map(describe));
        let defect = self.function.filter(|_| self.liveness.is_some()).and_then(|function| function.defect());
        lines.extend(defect.map(|defect| format!("the live registers may be wrong: {defect}")));
        lines
    }
}

/// The resources that the descriptor declares, and then its fields that are not zero.
fn describe(descriptor: &KernelDescriptor) -> Vec<String> {
    let (lanes, vgprs, sgprs) = (descriptor.wave_size().lanes(), descriptor.vgprs(), descriptor.sgprs());
    let (lds, scratch) = (descriptor.lds_size(), descriptor.scratch_size());
    let mut lines =
        vec![format!("kernel: wave{lanes}, {vgprs} VGPRs, {sgprs} SGPRs, {lds} bytes of LDS, {scratch} of scratch")];
    let mut line = String::from("descriptor:");
    for (field, value) in descriptor.fields().filter(|&(_, value)| value != 0) {
        let entry = format!(" {}={value}", field.name());
        if line.len() + entry.len() > WIDTH {
            lines.push(std::mem::replace(&mut line, " ".into()));
        }
        line += &entry;
    }
    lines.push(line);
    let reserved = descriptor.reserved_bits().into_iter();
    lines.extend(
        reserved.map(|(offset, bits)| format!("reserved bits are set at byte {offset} of the descriptor: {bits:#x}")),
    );
    lines
}
