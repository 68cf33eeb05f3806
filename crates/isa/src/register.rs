//! Registers, runs of registers and sets of registers.

use std::fmt;
use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, Sub, SubAssign};

/// One 32-bit register of a wave, or SCC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Reg {
    /// A scalar register, `s0` to `s105`.
    Sgpr(u8),
    /// A vector register.
    Vgpr(u8),
    /// An accumulation register of CDNA.
    Agpr(u8),
    /// A register of the trap handler, `ttmp0` to `ttmp15`.
    Ttmp(u8),
    /// The vector condition code of lanes 0 to 31.
    VccLo,
    /// The vector condition code of lanes 32 to 63.
    VccHi,
    /// The execution mask of lanes 0 to 31.
    ExecLo,
    /// The execution mask of lanes 32 to 63.
    ExecHi,
    /// The low half of the scratch base.
    FlatScratchLo,
    /// The high half of the scratch base.
    FlatScratchHi,
    /// The low half of the page-fault replay mask.
    XnackMaskLo,
    /// The high half of the page-fault replay mask.
    XnackMaskHi,
    /// The low half of gfx8's trap base address.
    TbaLo,
    /// The high half of gfx8's trap base address.
    TbaHi,
    /// The low half of gfx8's trap memory address.
    TmaLo,
    /// The high half of gfx8's trap memory address.
    TmaHi,
    /// The register for indices, LDS limits and messages.
    M0,
    /// The scalar condition code.
    Scc,
}

const SGPRS: u16 = 106;
const FIRST_TTMP: u16 = 112;
const FIRST_NAMED: u16 = 128;
const FIRST_VGPR: u16 = 256;
const FIRST_AGPR: u16 = 512;

/// The halves of a pair are neighbours, the low one first.
const NAMED: [(Reg, &str); 14] = [
    (Reg::VccLo, "vcc_lo"),
    (Reg::VccHi, "vcc_hi"),
    (Reg::ExecLo, "exec_lo"),
    (Reg::ExecHi, "exec_hi"),
    (Reg::FlatScratchLo, "flat_scratch_lo"),
    (Reg::FlatScratchHi, "flat_scratch_hi"),
    (Reg::XnackMaskLo, "xnack_mask_lo"),
    (Reg::XnackMaskHi, "xnack_mask_hi"),
    (Reg::TbaLo, "tba_lo"),
    (Reg::TbaHi, "tba_hi"),
    (Reg::TmaLo, "tma_lo"),
    (Reg::TmaHi, "tma_hi"),
    (Reg::M0, "m0"),
    (Reg::Scc, "scc"),
];

impl Reg {
    /// Every [`Reg::index`] is below this.
    pub const INDICES: usize = 768;

    /// A dense number, for tables with an entry for each register. It is not the register's code in an instruction.
    #[inline]
    pub const fn index(self) -> usize {
        (match self {
            Reg::Sgpr(n) => n as u16,
            Reg::Ttmp(n) => FIRST_TTMP + n as u16,
            Reg::Vgpr(n) => FIRST_VGPR + n as u16,
            Reg::Agpr(n) => FIRST_AGPR + n as u16,
            Reg::VccLo => FIRST_NAMED,
            Reg::VccHi => FIRST_NAMED + 1,
            Reg::ExecLo => FIRST_NAMED + 2,
            Reg::ExecHi => FIRST_NAMED + 3,
            Reg::FlatScratchLo => FIRST_NAMED + 4,
            Reg::FlatScratchHi => FIRST_NAMED + 5,
            Reg::XnackMaskLo => FIRST_NAMED + 6,
            Reg::XnackMaskHi => FIRST_NAMED + 7,
            Reg::TbaLo => FIRST_NAMED + 8,
            Reg::TbaHi => FIRST_NAMED + 9,
            Reg::TmaLo => FIRST_NAMED + 10,
            Reg::TmaHi => FIRST_NAMED + 11,
            Reg::M0 => FIRST_NAMED + 12,
            Reg::Scc => FIRST_NAMED + 13,
        }) as usize
    }

    /// The inverse of [`Reg::index`].
    #[inline]
    pub fn from_index(index: usize) -> Option<Reg> {
        match u16::try_from(index).ok()? {
            n @ 0..SGPRS => Some(Reg::Sgpr(n as u8)),
            n @ FIRST_TTMP..FIRST_NAMED => Some(Reg::Ttmp((n - FIRST_TTMP) as u8)),
            n @ FIRST_NAMED..FIRST_VGPR => NAMED.get(usize::from(n - FIRST_NAMED)).map(|named| named.0),
            n @ FIRST_VGPR..FIRST_AGPR => Some(Reg::Vgpr(n as u8)),
            n @ FIRST_AGPR..768 => Some(Reg::Agpr(n as u8)),
            _ => None,
        }
    }

    /// Whether the register holds a value for each lane.
    #[inline]
    pub const fn is_vector(self) -> bool {
        matches!(self, Reg::Vgpr(_) | Reg::Agpr(_))
    }

    /// The prefix and number of a numbered register.
    #[inline]
    pub(crate) fn numbered(self) -> Option<(&'static str, u8)> {
        match self {
            Reg::Sgpr(n) => Some(("s", n)),
            Reg::Vgpr(n) => Some(("v", n)),
            Reg::Agpr(n) => Some(("a", n)),
            Reg::Ttmp(n) => Some(("ttmp", n)),
            _ => None,
        }
    }
}

impl fmt::Display for Reg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Regs::from(*self).fmt(f)
    }
}

/// Consecutive registers that form one operand, such as `v[4:7]` or `vcc`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Regs {
    /// The lowest register.
    pub first: Reg,
    /// How many 32-bit registers there are.
    pub count: u8,
}

impl Regs {
    /// Both halves of VCC.
    pub const VCC: Regs = Regs::new(Reg::VccLo, 2);
    /// Both halves of EXEC.
    pub const EXEC: Regs = Regs::new(Reg::ExecLo, 2);
    /// Both halves of the scratch base.
    pub const FLAT_SCRATCH: Regs = Regs::new(Reg::FlatScratchLo, 2);

    /// `count` registers from `first` on.
    pub const fn new(first: Reg, count: u8) -> Regs {
        Regs { first, count }
    }

    /// The registers, from the lowest up.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Reg> + Clone {
        let first = self.first.index();
        (first..first + usize::from(self.count)).filter_map(Reg::from_index)
    }

    /// Whether the two runs share a register.
    #[inline]
    pub fn overlaps(self, other: Regs) -> bool {
        let (a, b) = (self.first.index(), other.first.index());
        a < b + usize::from(other.count) && b < a + usize::from(self.count)
    }

    /// The spelling of a run that starts with a named register: a pair drops the `_lo`.
    pub(crate) fn name(self) -> &'static str {
        let name = NAMED[self.first.index() - usize::from(FIRST_NAMED)].1;
        if self.count > 1 { name.strip_suffix("_lo").unwrap_or(name) } else { name }
    }
}

impl From<Reg> for Regs {
    fn from(first: Reg) -> Regs {
        Regs::new(first, 1)
    }
}

impl fmt::Display for Regs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.first.numbered(), u16::from(self.count)) {
            (None, _) => f.write_str(self.name()),
            (Some((prefix, n)), 0 | 1) => write!(f, "{prefix}{n}"),
            (Some((prefix, n)), count) => write!(f, "{prefix}[{n}:{}]", u16::from(n) + count - 1),
        }
    }
}

/// A set of registers. `|`, `&` and `-` are union, intersection and difference.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct RegSet([u64; Reg::INDICES / 64]);

impl RegSet {
    /// No register.
    pub const EMPTY: RegSet = RegSet([0; Reg::INDICES / 64]);
    /// Every register.
    pub(crate) const ALL: RegSet = RegSet([u64::MAX; Reg::INDICES / 64]);

    /// Adds a register or a run of them.
    #[inline]
    pub fn insert(&mut self, regs: impl Into<Regs>) {
        self.each_word(regs.into(), |word, bits| *word |= bits);
    }

    /// Removes a register or a run of them.
    #[inline]
    pub fn remove(&mut self, regs: impl Into<Regs>) {
        self.each_word(regs.into(), |word, bits| *word &= !bits);
    }

    #[inline]
    fn each_word(&mut self, regs: Regs, change: impl Fn(&mut u64, u64)) {
        let mut at = regs.first.index();
        let end = (at + usize::from(regs.count)).min(Reg::INDICES);
        while at < end {
            let count = (end - at).min(64 - at % 64);
            change(&mut self.0[at / 64], (u64::MAX >> (64 - count)) << (at % 64));
            at += count;
        }
    }

    /// Whether the set holds `reg`.
    #[inline]
    pub fn contains(&self, reg: Reg) -> bool {
        self.0[reg.index() / 64] >> (reg.index() % 64) & 1 != 0
    }

    /// Whether the sets share a register.
    #[inline]
    pub fn intersects(&self, other: &RegSet) -> bool {
        !(*self & *other).is_empty()
    }

    /// Whether the set holds no register.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.iter().fold(0, |all, word| all | word) == 0
    }

    /// How many registers the set holds.
    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// The VGPRs and AGPRs of the set.
    #[inline]
    pub fn vectors(mut self) -> RegSet {
        self.0[..usize::from(FIRST_VGPR) / 64].fill(0);
        self
    }

    /// All of the set but its VGPRs and AGPRs.
    #[inline]
    pub fn scalars(self) -> RegSet {
        self - self.vectors()
    }

    /// The registers, in the order of [`Reg::index`].
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Reg> + use<> {
        let (mut words, mut at) = (self.0, 0);
        std::iter::from_fn(move || {
            while *words.get(at)? == 0 {
                at += 1;
            }
            let bit = words[at].trailing_zeros() as usize;
            words[at] &= words[at] - 1;
            Some(at * 64 + bit)
        })
        .filter_map(Reg::from_index)
    }

    /// The registers, with neighbours joined as an assembler would spell them.
    pub fn runs(&self) -> impl Iterator<Item = Regs> + use<> {
        let (set, mut at) = (*self, 0);
        std::iter::from_fn(move || {
            let first = loop {
                at = set.next_index(at, true);
                match Reg::from_index(at) {
                    None if at < Reg::INDICES => at += 1,
                    first => break first?,
                }
            };
            let end_of_kind = match first {
                Reg::Sgpr(_) => SGPRS.into(),
                Reg::Ttmp(_) => FIRST_NAMED.into(),
                Reg::Vgpr(_) => FIRST_AGPR.into(),
                Reg::Agpr(_) => Reg::INDICES,
                _ => at + if Regs::from(first).name().ends_with("_lo") { 2 } else { 1 },
            };
            let count = (set.next_index(at, false).min(end_of_kind) - at).min(u8::MAX.into());
            at += count;
            Some(Regs::new(first, count as u8))
        })
    }

    /// The first index from `start` on that is in the set, or that is not. If there is none, it is [`Reg::INDICES`].
    fn next_index(&self, start: usize, is_in_set: bool) -> usize {
        let found = (start / 64..self.0.len()).find_map(|word| {
            let bits = if is_in_set { self.0[word] } else { !self.0[word] };
            let bits = bits & u64::MAX << start.saturating_sub(64 * word);
            (bits != 0).then(|| 64 * word + bits.trailing_zeros() as usize)
        });
        found.unwrap_or(Reg::INDICES)
    }
}

impl From<Regs> for RegSet {
    fn from(regs: Regs) -> RegSet {
        RegSet::from_iter([regs])
    }
}

impl From<Reg> for RegSet {
    fn from(reg: Reg) -> RegSet {
        RegSet::from_iter([reg])
    }
}

impl<R: Into<Regs>> FromIterator<R> for RegSet {
    fn from_iter<I: IntoIterator<Item = R>>(regs: I) -> RegSet {
        let mut set = RegSet::EMPTY;
        regs.into_iter().for_each(|regs| set.insert(regs));
        set
    }
}

macro_rules! set_operator {
    ($operator:ident $method:ident, $assigning:ident $assigning_method:ident, $words:expr) => {
        impl $operator for RegSet {
            type Output = RegSet;

            #[inline]
            fn $method(self, other: RegSet) -> RegSet {
                RegSet(std::array::from_fn(|i| $words(self.0[i], other.0[i])))
            }
        }

        impl $assigning for RegSet {
            #[inline]
            fn $assigning_method(&mut self, other: RegSet) {
                *self = self.$method(other);
            }
        }
    };
}

set_operator!(BitOr bitor, BitOrAssign bitor_assign, |a: u64, b: u64| a | b);
set_operator!(BitAnd bitand, BitAndAssign bitand_assign, |a: u64, b: u64| a & b);
set_operator!(Sub sub, SubAssign sub_assign, |a: u64, b: u64| a & !b);

impl fmt::Display for RegSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.runs().enumerate().try_for_each(|(i, run)| write!(f, "{}{run}", if i == 0 { "" } else { " " }))
    }
}

impl fmt::Debug for RegSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{{self}}}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indices_are_unique_and_invertible() {
        let regs: Vec<Reg> = (0..Reg::INDICES + 10).filter_map(Reg::from_index).collect();
        assert_eq!(regs.len(), 106 + 16 + NAMED.len() + 512);
        assert!(regs.iter().all(|&reg| Reg::from_index(reg.index()) == Some(reg)));
    }

    #[test]
    fn sets_print_as_runs() {
        let mut set = RegSet::from_iter([Regs::new(Reg::Vgpr(60), 196), Regs::new(Reg::Agpr(0), 2), Regs::VCC]);
        set |= RegSet::from_iter([Reg::ExecLo, Reg::Sgpr(3), Reg::M0, Reg::Scc]);
        set.remove(Reg::Vgpr(64));
        assert_eq!(set.to_string(), "s3 vcc exec_lo m0 scc v[60:63] v[65:255] a[0:1]");
        assert_eq!(set.vectors().len(), 197);
    }
}
