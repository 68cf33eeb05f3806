//! Which GPU and runtime a code object is for.

use std::fmt;

use wavetap_isa::{Chip, Setting, Target};

use crate::bytes::Reader;
use crate::elf::{EM_AMDGPU, Elf, Header, Note, NoteKind};
use crate::{Error, Result};

/// The runtime that a code object is meant for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OsAbi {
    /// ROCm.
    Hsa,
    /// AMD's graphics drivers.
    Pal,
    /// Mesa.
    Mesa3d,
    /// Any other `EI_OSABI`.
    Other(u8),
}

impl OsAbi {
    /// The ABI that a GPU object's header names.
    pub fn of(header: &Header) -> Self {
        match header.os_abi() {
            64 => Self::Hsa,
            65 => Self::Pal,
            66 => Self::Mesa3d,
            other => Self::Other(other),
        }
    }
}

impl fmt::Display for OsAbi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Hsa => "hsa",
            Self::Pal => "pal",
            Self::Mesa3d => "mesa3d",
            Self::Other(0) => "none",
            Self::Other(_) => "unknown",
        })
    }
}

/// What the ELF header says about the target and the code object version. The oldest objects say it in notes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TargetInfo {
    pub target: Target,
    /// See [`CodeObject::required_target`](super::CodeObject::required_target).
    pub required: Target,
    pub version: Option<u32>,
}

impl TargetInfo {
    pub fn of(elf: &Elf<'_>) -> Result<Self> {
        let header = elf.header();
        if header.machine != EM_AMDGPU {
            return Err(Error::malformed(18, format!("not an AMD GPU object: its machine is {}", header.machine)));
        }
        let version = match (OsAbi::of(header), header.abi_version()) {
            (OsAbi::Hsa, 0) => Some(version_from_notes(&elf.notes()?)?),
            (OsAbi::Hsa, abi_version) => Some(u32::from(abi_version) + 2),
            _ => None,
        };
        let (flags, machine) = (header.flags, header.flags as u8);
        // The oldest objects name their chip in a note. They keep feature bits in the low byte of `e_flags`, where
        // values below 0x20 would otherwise mean an r600 chip, and those only have 32-bit files.
        let required = if machine == 0 || (header.is_64() && machine < 0x20) {
            target_from_notes(&elf.notes()?)?
        } else {
            let unknown = || Error::Unsupported(format!("unknown target: e_flags names the GPU {machine:#x}"));
            let target = Target::new(Chip::from_machine(machine).ok_or_else(unknown)?);
            if version >= Some(4) {
                let setting = |bits: u32| [Setting::Any, Setting::Any, Setting::Off, Setting::On][bits as usize & 3];
                let target = target.with_xnack(setting(flags >> 8)).with_sramecc(setting(flags >> 10));
                return Ok(Self { target, required: target, version });
            }
            target.with_xnack(on_or_off(flags & 0x100 != 0)).with_sramecc(on_or_off(flags & 0x200 != 0))
        };
        Ok(Self { target: Target::new(required.chip()), required, version })
    }
}

fn on_or_off(on: bool) -> Setting {
    if on { Setting::On } else { Setting::Off }
}

fn version_from_notes(notes: &[Note<'_>]) -> Result<u32> {
    let note = notes.iter().find(|note| note.is(NoteKind::AMD_HSA_CODE_OBJECT_VERSION));
    note.map_or(Ok(2), |note| Reader::new(note.data, note.offset, "the version note").u32())
}

fn target_from_notes(notes: &[Note<'_>]) -> Result<Target> {
    if let Some(note) = notes.iter().find(|note| note.is(NoteKind::AMD_HSA_ISA_VERSION)) {
        let stated = note.isa_version()?.version;
        // Old compilers gave a chip another stepping when `xnack` was on, and two gfx8 chips have since been
        // renumbered.
        let (version, xnack) = match stated.map(|part| part.min(255) as u8) {
            [9, 0, stepping @ (1 | 3 | 5 | 7)] => ((9, 0, stepping - 1), true),
            [8, 0, 0] => ((8, 0, 2), false),
            [8, 0, 4] => ((8, 0, 3), false),
            [major, minor, stepping] => ((major, minor, stepping), major == 8),
        };
        let unknown = || Error::Unsupported(format!("unknown target: a note names the ISA version {stated:?}"));
        return Ok(Target::new(Chip::from_version(version).ok_or_else(unknown)?).with_xnack(on_or_off(xnack)));
    }
    let name = notes.iter().find(|note| note.is(NoteKind::AMD_HSA_ISA_NAME)).map(Note::text);
    let chip = name.as_deref().and_then(|name| name[name.find("gfx")?..].split([':', '+']).next());
    (chip.and_then(Chip::from_name).map(Target::new))
        .ok_or_else(|| Error::Unsupported("unknown target: neither e_flags nor a note names a GPU".into()))
}
