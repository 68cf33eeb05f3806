//! The instruction set of one chip and wave size.

use crate::tables::{COLUMNS, Column, FORMS};
use crate::{Chip, Generation, Op, Reg, Regs, WaveSize};

/// A chip whose instructions are not described.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} code cannot be decoded: wavetap knows the instructions of gfx8 to gfx1251", .0.name())]
pub struct UnsupportedChip(pub Chip);

/// A coarse version of the instruction set, oldest first, for the few rules that are code and not tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Revision {
    Gfx8,
    Gfx9,
    Gfx90a,
    Gfx94x,
    Gfx101x,
    Gfx103x,
    Gfx11,
    Gfx12,
    Gfx125x,
}

/// Decodes and encodes the instructions of one chip, for one wave size.
///
/// ```
/// use wavetap_isa::{Chip, Isa, Op, Reg, WaveSize};
///
/// let isa = Isa::new(Chip::from_name("gfx90a").unwrap(), WaveSize::Wave64)?;
/// let inst = isa.decode(&[0x01, 0x05, 0x00, 0x68])?;
/// assert_eq!(inst.to_string(), "v_add_u32_e32 v0, v1, v2");
/// assert_eq!(inst.op(), Op::VAddNcU32);
/// assert!(inst.reads().contains(Reg::ExecLo));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Isa {
    chip: Chip,
    wave_size: WaveSize,
    column: u8,
    pub(crate) revision: Revision,
}

impl Isa {
    /// The wave size decides how wide lane masks and WMMA operands are. Chips before gfx10 always use wave64.
    pub fn new(chip: Chip, wave_size: WaveSize) -> Result<Isa, UnsupportedChip> {
        let column =
            COLUMNS.iter().position(|column| column.chips.contains(&chip.name())).ok_or(UnsupportedChip(chip))?;
        let revision = match chip.generation() {
            Generation::Gfx8 => Revision::Gfx8,
            Generation::Gfx9 if chip.has_architected_flat_scratch() => Revision::Gfx94x,
            Generation::Gfx9 if chip.has_unified_vgprs() => Revision::Gfx90a,
            Generation::Gfx9 => Revision::Gfx9,
            Generation::Gfx10 if chip.version().1 < 3 => Revision::Gfx101x,
            Generation::Gfx10 => Revision::Gfx103x,
            Generation::Gfx11 => Revision::Gfx11,
            _ if chip.is_gfx125x() => Revision::Gfx125x,
            _ => Revision::Gfx12,
        };
        let wave_size = if chip.supports_wave_size(wave_size) { wave_size } else { chip.default_wave_size() };
        Ok(Isa { chip, wave_size, column: column as u8, revision })
    }

    /// The chip.
    #[inline]
    pub fn chip(self) -> Chip {
        self.chip
    }

    /// The wave size.
    #[inline]
    pub fn wave_size(self) -> WaveSize {
        self.wave_size
    }

    /// EXEC: its low half in wave32, and both halves in wave64.
    #[inline]
    pub fn exec(self) -> Regs {
        Regs::new(Reg::ExecLo, self.mask_registers())
    }

    /// VCC: its low half in wave32, and both halves in wave64.
    #[inline]
    pub fn vcc(self) -> Regs {
        Regs::new(Reg::VccLo, self.mask_registers())
    }

    /// Whether the chip has the operation, for this wave size.
    pub fn has(self, op: Op) -> bool {
        self.forms(op).next().is_some()
    }

    /// The operations that the chip has.
    pub fn ops(self) -> impl Iterator<Item = Op> {
        Op::ALL.iter().copied().filter(move |&op| self.has(op))
    }

    #[inline]
    pub(crate) fn mask_registers(self) -> u8 {
        (self.wave_size.lanes() / 32) as u8
    }

    #[inline]
    pub(crate) fn column(self) -> &'static Column {
        &COLUMNS[usize::from(self.column)]
    }

    /// The indices of the operation's forms.
    pub(crate) fn forms(self, op: Op) -> impl Iterator<Item = u16> + Clone {
        let (all, form) = (self.column().forms, |index: u16| &FORMS[usize::from(index)]);
        let from = all.partition_point(|&index| form(index).op < op);
        let own = all[from..].iter().copied().take_while(move |&index| form(index).op == op);
        own.filter(move |&index| [0, self.wave_size.lanes() as u8].contains(&form(index).shape().wave))
    }

    /// Whether runs of vector registers must start at an even one.
    #[inline]
    pub(crate) fn aligns_vgprs(self) -> bool {
        matches!(self.revision, Revision::Gfx90a | Revision::Gfx94x | Revision::Gfx125x)
    }

    /// Whether the chip is gfx940 or gfx941. Their text follows LLVM 19, the last release that has them.
    pub(crate) fn follows_llvm_19(self) -> bool {
        matches!(self.chip.version(), (9, 4, 0 | 1)) && !self.chip.is_generic()
    }
}
