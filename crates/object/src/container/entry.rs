//! The entries of a bundle, and the IDs that name their targets.

use std::borrow::Cow;
use std::fmt;

use wavetap_isa::{Chip, Target};

use super::{Bundle, RawEntry, Region, bitcode};
use crate::code_object::TargetInfo;
use crate::elf::{self, EM_AMDGPU, Elf};
use crate::{CodeObject, Error, Result, Uri};

/// What an [`Entry`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EntryKind {
    /// A code object.
    Elf,
    /// LLVM bitcode, which is yet to be linked.
    Bitcode,
    /// SPIR-V, which the runtime compiles for the GPU at hand.
    Spirv,
    /// No AMD GPU code: the host's entry, an empty one, or another vendor's.
    Other,
}

impl EntryKind {
    pub(super) fn of(bytes: &[u8]) -> Self {
        match bytes.first_chunk() {
            Some(elf::MAGIC) => Self::Elf,
            Some(b"BC\xc0\xde" | b"\xde\xc0\x17\x0b") => Self::Bitcode,
            Some(b"\x03\x02\x23\x07") => Self::Spirv,
            _ => Self::Other,
        }
    }

    /// `elf`, `bitcode`, `spirv` or `other`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Elf => "elf",
            Self::Bitcode => "bitcode",
            Self::Spirv => "spirv",
            Self::Other => "other",
        }
    }
}

impl fmt::Display for EntryKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A code object, or bitcode or SPIR-V, with the URI at which it was found. Clones share the bytes. An entry of a
/// compressed bundle keeps the whole decompressed bundle in memory.
#[derive(Clone, Debug)]
pub struct Entry {
    raw_entry: RawEntry,
    kind: EntryKind,
    target_info: Option<TargetInfo>,
    /// The target that the entry's ID names or, for bitcode without an ID, that its functions name.
    declared_target: Option<Target>,
    bundle: Bundle,
}

impl Entry {
    pub(super) fn new(raw_entry: RawEntry, bundle: &Bundle) -> Result<Self> {
        let is_foreign = raw_entry.id.as_deref().is_some_and(|id| !is_amd_id(id));
        let kind = if is_foreign { EntryKind::Other } else { EntryKind::of(&raw_entry.region) };
        let target_info = match kind {
            EntryKind::Elf => match Elf::parse(&raw_entry.region).and_then(|elf| TargetInfo::of(&elf)) {
                // Code for a chip newer than this library can still be listed and extracted.
                Err(error) if error.is_unsupported() => None,
                target_info => Some(target_info.map_err(|error| raw_entry.region.locate_error(error))?),
            },
            EntryKind::Other if !is_foreign && !raw_entry.region.is_empty() => {
                let reason =
                    format!("entry {} is not an ELF file, bitcode or SPIR-V", raw_entry.id.unwrap_or_default());
                return Err(raw_entry.region.locate_error(Error::malformed(0, reason)));
            }
            _ => None,
        };
        let declared_target = match &raw_entry.id {
            Some(id) => target_of_id(id),
            None if kind == EntryKind::Bitcode => bitcode::chip(&raw_entry.region).map(Target::new),
            None => None,
        };
        Ok(Self { raw_entry, kind, target_info, declared_target, bundle: bundle.clone() })
    }

    /// A URI that opens this entry again.
    pub fn uri(&self) -> &Uri {
        self.raw_entry.region.uri()
    }

    /// What it holds.
    pub fn kind(&self) -> EntryKind {
        self.kind
    }

    /// Its bytes, decompressed.
    pub fn bytes(&self) -> &[u8] {
        &self.raw_entry.region
    }

    /// Its name in the bundle, such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+`. Code outside a container has none.
    pub fn id(&self) -> Option<&str> {
        self.raw_entry.id.as_deref()
    }

    /// The bundle that it belongs to.
    pub fn bundle(&self) -> &Bundle {
        &self.bundle
    }

    /// The target in a code object's header, or else in the ID. SPIR-V and unknown chips have none.
    pub fn target(&self) -> Option<Target> {
        self.target_info.map(|target_info| target_info.target).or(self.declared_target)
    }

    /// [`Self::target`] as text. If that is unknown, the last part of the ID, such as `amdgcnspirv`, or else `unknown`.
    pub fn target_name(&self) -> String {
        let stated = || self.id().and_then(target_part_of_id).map_or_else(|| "unknown".into(), Cow::into_owned);
        self.target().map_or_else(stated, |target| target.to_string())
    }

    /// Whether the runtime would load this entry on `gpu`. The runtime chooses by the ID and then checks the ELF
    /// header, so both must match.
    pub fn runs_on(&self, gpu: Target) -> bool {
        let required = [self.declared_target, self.target_info.map(|target_info| target_info.required)];
        required.iter().any(Option::is_some) && required.into_iter().flatten().all(|code| gpu.runs(code))
    }

    /// The target that a GPU must match to load this entry; see [`CodeObject::required_target`].
    pub fn required_target(&self) -> Option<Target> {
        self.target_info.map(|target_info| target_info.required).or(self.declared_target)
    }

    /// The version of an HSA code object.
    pub fn version(&self) -> Option<u32> {
        self.target_info?.version
    }

    /// Reads it as a code object.
    pub fn code_object(&self) -> Result<CodeObject<'_>> {
        let parsed = match self.kind {
            EntryKind::Elf => CodeObject::parse(self.bytes()),
            kind => Err(Error::Unsupported(format!("this entry holds {kind}, not machine code"))),
        };
        parsed.map_err(|error| self.blame(error))
    }

    /// Adds this entry's URI to an error, unless the error already says which file it is about.
    pub fn blame(&self, error: Error) -> Error {
        self.raw_entry.region.locate_error(error)
    }

    /// Takes its pages of a mapped file out of resident memory. They come back if they are read again.
    pub fn release(&self) {
        self.raw_entry.region.release();
    }
}

/// Whether an entry's ID names an AMD GPU, rather than the host or another vendor's GPU.
pub(super) fn is_amd_id(id: &str) -> bool {
    !id.starts_with("host-") && ["amdgcn", "amdgpu", "-amd-", "-r600-"].iter().any(|part| id.contains(part))
}

fn target_of_id(id: &str) -> Option<Target> {
    let text = target_part_of_id(id)?;
    // Before target IDs, features were written as in `gfx906+sram-ecc`.
    Target::from_id(&text).ok().or_else(|| Chip::from_name(text.split([':', '+']).next()?).map(Target::new))
}

/// The target at the end of an ID, as text.
pub(super) fn target_part_of_id(id: &str) -> Option<Cow<'_, str>> {
    let text = match Target::without_triple(id) {
        // The triple is not one for HSA.
        whole if whole == id => id.find("-gfx").map_or(id.rsplit('-').next()?, |dash| &id[dash + 1..]).into(),
        text => text,
    };
    (!text.is_empty()).then_some(text)
}

/// Whether `bytes` start with the ELF magic and the AMDGPU machine number. The rest may still be damaged.
pub(crate) fn is_gpu_elf(bytes: &[u8]) -> bool {
    bytes.starts_with(elf::MAGIC) && bytes.get(18..20) == Some(&EM_AMDGPU.to_le_bytes())
}

/// Whether a file is GPU code, judged by its content because it has no ID.
pub(super) fn is_gpu_code(region: &Region) -> bool {
    match EntryKind::of(region) {
        EntryKind::Elf => is_gpu_elf(region),
        EntryKind::Bitcode => bitcode::is_for_gpu(region),
        // Compute modules declare the capability `Kernel` first; graphics shaders do not.
        EntryKind::Spirv => (region.get(20..).unwrap_or_default().as_chunks::<8>().0.iter())
            .take_while(|instruction| instruction.starts_with(&[17, 0, 2, 0]))
            .any(|instruction| instruction.ends_with(&[6, 0, 0, 0])),
        EntryKind::Other => false,
    }
}
