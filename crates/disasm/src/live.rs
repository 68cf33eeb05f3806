//! What `--live` shows of a function: the live registers at each instruction, and where there are most.

use std::sync::LazyLock;

use wavetap_analysis::{Function, Liveness, Program};
use wavetap_emu::RegisterUse;
use wavetap_isa::{Reg, RegSet};
use wavetap_object::SourceLocation;
use wavetap_object::text::counted;

use crate::regions::Region;
use crate::source::LineChange;

pub(crate) struct LiveRegisters<'a> {
    function: &'a Function,
    liveness: Liveness,
    /// An instruction whose register is picked by an index may read any, but only those that the wave has.
    absent: RegSet,
    /// The first instruction before which the most vector registers are live, and the same for scalar ones.
    peaks: [Peak<'a>; 2],
}

pub(crate) struct Peak<'a> {
    pub address: u64,
    pub counts: Counts,
    pub location: Option<&'a SourceLocation>,
}

/// Only numbered registers count, and so not VCC or EXEC.
#[derive(Clone, Copy)]
pub(crate) struct Counts {
    pub vgprs: usize,
    pub agprs: usize,
    pub sgprs: usize,
}

impl Counts {
    pub fn of(live: RegSet) -> Self {
        static KINDS: LazyLock<[RegSet; 3]> = LazyLock::new(|| {
            let kinds: [fn(Reg) -> bool; 3] =
                [|it| matches!(it, Reg::Vgpr(_)), |it| matches!(it, Reg::Agpr(_)), |it| matches!(it, Reg::Sgpr(_))];
            kinds.map(|is_of_kind| {
                (0..Reg::INDICES).filter_map(Reg::from_index).filter(|&register| is_of_kind(register)).collect()
            })
        });
        let [vgprs, agprs, sgprs] = KINDS.map(|kind| (live & kind).len());
        Self { vgprs, agprs, sgprs }
    }

    /// Such as `12 VGPRs and 4 AGPRs`.
    pub fn vectors_in_words(self) -> String {
        let agprs = if self.agprs > 0 { format!(" and {}", counted(self.agprs, "AGPR")) } else { String::new() };
        counted(self.vgprs, "VGPR") + &agprs
    }
}

impl<'a> LiveRegisters<'a> {
    pub fn new(program: &'a Program, region: &Region<'_>, line_changes: &'a [LineChange]) -> Option<Self> {
        let function = program.function_at(region.section, region.address)?;
        let liveness = program.liveness(function.id());
        let is_absent = |&register: &Reg| match (&region.descriptor, register) {
            (Some(descriptor), Reg::Vgpr(_) | Reg::Agpr(_)) => {
                RegisterUse::of_kernel(descriptor).check_registers(RegSet::from_iter([register])).is_err()
            }
            (_, register) => matches!(register, Reg::Agpr(_)) && !function.isa().chip().has_agprs(),
        };
        let before = || (0..function.instructions().len()).map(|index| liveness.before(index).all());
        let absent: RegSet = before().fold(RegSet::EMPTY, |all, live| all | live).iter().filter(is_absent).collect();
        let counts: Vec<_> = before().map(|live| Counts::of(live - absent)).collect();
        let peak = |measure: fn(&Counts) -> usize| {
            let (index, &counts) = counts.iter().enumerate().rev().max_by_key(|(_, counts)| measure(counts))?;
            let address = function.instructions()[index].address;
            // An instruction that the compiler has merged from several lines has none, so the line before it goes on.
            let location =
                line_changes.iter().rev().filter(|it| it.address <= address).find_map(|it| it.location.as_ref());
            Some(Peak { address, counts, location })
        };
        Some(Self { peaks: [peak(|it| it.vgprs + it.agprs)?, peak(|it| it.sgprs)?], function, liveness, absent })
    }

    /// `None` if no path leads to the instruction.
    pub fn before(&self, address: u64) -> Option<RegSet> {
        Some(self.liveness.before(self.function.index_of(address)?).all() - self.absent)
    }

    /// Where the most vector registers are live. Those bound the occupancy far more often than scalar ones.
    pub fn peak(&self) -> &Peak<'a> {
        &self.peaks[0]
    }

    /// The comments under the function's name.
    pub fn summary(&self) -> impl Iterator<Item = String> {
        let [vector, scalar] = &self.peaks;
        let peaks = [(vector, vector.counts.vectors_in_words()), (scalar, counted(scalar.counts.sgprs, "SGPR"))];
        let lines = peaks
            .map(|(peak, registers)| format!("live: at most {registers}, at {:#x}{}", peak.address, peak.source()));
        lines
            .into_iter()
            .chain(self.function.defect().map(|defect| format!("the live registers may be wrong: {defect}")))
    }
}

impl Peak<'_> {
    /// ` (FILE:LINE)`, if that is known.
    pub fn source(&self) -> String {
        self.location.map(|it| format!(" ({}:{})", it.file, it.line)).unwrap_or_default()
    }
}
