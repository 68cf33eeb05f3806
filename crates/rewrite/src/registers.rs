//! Shorthands for registers and sets of them.

pub(crate) use wavetap_analysis::registers::{agprs, sgprs, vgprs};
use wavetap_isa::{Reg, RegSet, Regs};

pub(crate) fn set(regs: impl Into<Regs>) -> RegSet {
    regs.into().into()
}

/// The register at `index` within `regs`.
pub(crate) fn nth(regs: Regs, index: u8) -> Reg {
    regs.iter().nth(index.into()).expect("the run has that many registers")
}

/// The first run of `count` registers in `free` that is aligned as operands must be.
pub(crate) fn find_run(free: RegSet, count: u8) -> Option<Regs> {
    let align = |reg: &Reg| usize::from(count).next_power_of_two().min(if reg.is_vector() { 2 } else { 4 });
    let starts = free.iter().filter(|reg| reg.index().is_multiple_of(align(reg)));
    starts.map(|first| Regs::new(first, count)).find(|&run| (set(run) - free).is_empty())
}

/// For each register file, one more than the highest register that is used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RegisterCounts {
    pub sgprs: u32,
    pub vgprs: u32,
    pub agprs: u32,
}

impl RegisterCounts {
    pub const EVERYTHING: Self = Self { sgprs: 106, vgprs: 256, agprs: 256 };

    pub fn of(registers: RegSet) -> Self {
        registers.iter().fold(Self::default(), |counts, reg| match reg {
            Reg::Sgpr(number) => Self { sgprs: u32::from(number) + 1, ..counts },
            Reg::Vgpr(number) => Self { vgprs: u32::from(number) + 1, ..counts },
            Reg::Agpr(number) => Self { agprs: u32::from(number) + 1, ..counts },
            _ => counts,
        })
    }

    pub fn max(self, other: Self) -> Self {
        Self {
            sgprs: self.sgprs.max(other.sgprs),
            vgprs: self.vgprs.max(other.vgprs),
            agprs: self.agprs.max(other.agprs),
        }
    }

    pub fn registers(self) -> RegSet {
        sgprs(0..self.sgprs) | vgprs(0..self.vgprs) | agprs(0..self.agprs)
    }
}
