//! Chips, and what sets them apart for a loader or an emulator.

use std::fmt;
use std::str::FromStr;

use super::TargetError;
use super::table::{self, ROWS, Row};

/// A family of chips that share most of an instruction set, in order of age.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Generation {
    /// The VLIW chips before GCN.
    R600,
    /// GCN 1.
    Gfx6,
    /// GCN 2.
    Gfx7,
    /// GCN 3 and 4.
    Gfx8,
    /// Vega and CDNA 1 to 4.
    Gfx9,
    /// RDNA 1 and 2.
    Gfx10,
    /// RDNA 3 and 3.5.
    Gfx11,
    /// RDNA 4 and gfx1250.
    Gfx12,
    /// gfx1310.
    Gfx13,
}

/// The number of lanes in a wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WaveSize {
    /// 32 lanes, from gfx10 on.
    Wave32,
    /// 64 lanes.
    Wave64,
}

impl WaveSize {
    /// 32 or 64.
    #[inline]
    pub const fn lanes(self) -> u32 {
        match self {
            Self::Wave32 => 32,
            Self::Wave64 => 64,
        }
    }

    /// The size with this many lanes, if there is one.
    pub const fn from_lanes(lanes: u32) -> Option<Self> {
        match lanes {
            32 => Some(Self::Wave32),
            64 => Some(Self::Wave64),
            _ => None,
        }
    }

    /// A lane's scratch is a multiple of this many bytes, since a wave's is allocated in units of 1 KiB.
    pub fn scratch_granule(self) -> u32 {
        1024 / self.lanes()
    }
}

/// A processor that `e_flags` can name: a real chip such as `gfx90a`, or a generic target such as `gfx11-generic`.
///
/// Chips sort by age, with the generic targets last. Every question about a chip is a table look-up, so ask
/// once outside a hot loop.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Chip(u8);

impl Chip {
    /// Every known chip.
    pub fn all() -> impl ExactSizeIterator<Item = Self> + Clone {
        (0..ROWS.len() as u8).map(Self)
    }

    /// Looks a chip up by the name that compilers use.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::all().find(|chip| chip.name() == name)
    }

    /// Looks a chip up by the low byte of `e_flags`.
    pub fn from_machine(machine: u8) -> Option<Self> {
        Self::all().find(|chip| chip.machine() == machine)
    }

    /// Looks a real chip up by major version, minor version and stepping.
    pub fn from_version(version: (u8, u8, u8)) -> Option<Self> {
        Self::all().find(|chip| chip.version() == version && version.0 != 0 && !chip.is_generic())
    }

    /// Looks a chip up by the first part of a triple that carries its version: `amdgpu9.0a` is gfx90a, and a shorter
    /// version such as `amdgpu9.4` or `amdgpu11` names a generic target.
    pub fn from_architecture(architecture: &str) -> Option<Self> {
        let version = architecture.strip_prefix("amdgpu")?;
        Self::from_name(&match version.split_once('.') {
            Some((major, rest)) if rest.len() == 2 => format!("gfx{major}{rest}"),
            _ => format!("gfx{}-generic", version.replace('.', "-")),
        })
    }

    /// Its position in [`Self::all`].
    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }

    fn row(self) -> &'static Row {
        &ROWS[usize::from(self.0)]
    }

    pub(super) fn has(self, mask: u8) -> bool {
        self.row().traits & mask != 0
    }

    /// The name that compilers use, such as `gfx90a`.
    pub fn name(self) -> &'static str {
        self.row().name
    }

    /// The low byte of `e_flags`.
    pub fn machine(self) -> u8 {
        self.row().machine
    }

    /// Major version, minor version and stepping: `(9, 0, 10)` for gfx90a, and zeros before GCN.
    pub fn version(self) -> (u8, u8, u8) {
        self.row().version
    }

    /// The chip's family.
    pub fn generation(self) -> Generation {
        match self.version().0 {
            0 => Generation::R600,
            6 => Generation::Gfx6,
            7 => Generation::Gfx7,
            8 => Generation::Gfx8,
            9 => Generation::Gfx9,
            10 => Generation::Gfx10,
            11 => Generation::Gfx11,
            12 => Generation::Gfx12,
            _ => Generation::Gfx13,
        }
    }

    /// Whether this names a common subset of several chips.
    pub fn is_generic(self) -> bool {
        self.has(table::GENERIC)
    }

    /// The generic target whose code this chip also runs.
    pub fn generic(self) -> Option<Self> {
        Self::from_name(self.row().generic)
    }

    /// The chips that run this generic target's code; none for a real chip.
    pub fn members(self) -> impl Iterator<Item = Self> {
        Self::all().filter(move |chip| chip.row().generic == self.name())
    }

    /// Whether this chip runs code that was compiled for `code`.
    pub fn runs(self, code: Self) -> bool {
        self == code || self.row().generic == code.name()
    }

    /// Whether this is CDNA 3 or 4: gfx940 to gfx950, or their generic target.
    pub fn is_gfx94x(self) -> bool {
        matches!(self.version(), (9, 4.., _))
    }

    /// Whether this is gfx1250, gfx1251 or their generic target, which differ from RDNA 4 in registers and descriptors.
    pub fn is_gfx125x(self) -> bool {
        matches!(self.version(), (12, 5, _))
    }

    /// Whether target IDs of this chip can have an `xnack` setting.
    pub fn supports_xnack(self) -> bool {
        self.has(table::XNACK)
    }

    /// Whether target IDs of this chip can have a `sramecc` setting.
    pub fn supports_sramecc(self) -> bool {
        self.has(table::SRAMECC)
    }

    /// Whether there are accumulation registers.
    pub fn has_agprs(self) -> bool {
        self.has(table::AGPRS)
    }

    /// Whether VGPRs and AGPRs share one allocation, which the descriptor's `accum_offset` divides.
    pub fn has_unified_vgprs(self) -> bool {
        self.has(table::UNIFIED_VGPRS)
    }

    /// Whether the hardware sets FLAT_SCRATCH, so that a kernel gets no scratch SGPRs.
    pub fn has_architected_flat_scratch(self) -> bool {
        self.is_gfx94x() || self.generation() >= Generation::Gfx11
    }

    /// Whether workgroup IDs arrive in `ttmp9` and `ttmp7`, and not after the user SGPRs.
    pub fn has_architected_sgprs(self) -> bool {
        self.generation() >= Generation::Gfx12
    }

    /// Whether the three work-item IDs arrive in `v0`, ten bits each.
    pub fn has_packed_workitem_ids(self) -> bool {
        self.has_unified_vgprs() || self.generation() >= Generation::Gfx11
    }

    /// Whether a descriptor can ask for kernel arguments in user SGPRs.
    pub fn has_kernarg_preload(self) -> bool {
        self.has_unified_vgprs() || self.is_gfx125x()
    }

    /// The wave size that compilers choose unless told otherwise.
    pub fn default_wave_size(self) -> WaveSize {
        if self.generation() >= Generation::Gfx10 { WaveSize::Wave32 } else { WaveSize::Wave64 }
    }

    /// Whether the chip can run waves of this size.
    pub fn supports_wave_size(self, size: WaveSize) -> bool {
        match size {
            WaveSize::Wave32 => self.generation() >= Generation::Gfx10,
            WaveSize::Wave64 => !self.is_gfx125x(),
        }
    }
}

impl FromStr for Chip {
    type Err = TargetError;

    fn from_str(name: &str) -> Result<Self, TargetError> {
        Self::from_name(name).ok_or_else(|| TargetError::UnknownChip(name.to_owned()))
    }
}

impl fmt::Display for Chip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Chip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
