//! One piece of code in a container.

use std::fmt;

use wavetap_isa::{Chip, Target};

use super::{Bundle, Region, Slot, bitcode};
use crate::code_object::Identity;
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

/// A code object, or bitcode or SPIR-V, with the place where it was found. Clones share the bytes, and an entry of a
/// compressed bundle keeps the whole expanded bundle in memory.
#[derive(Clone, Debug)]
pub struct Entry {
    slot: Slot,
    kind: EntryKind,
    identity: Option<Identity>,
    /// The target that the ID names, or that bare bitcode was compiled for.
    label: Option<Target>,
    bundle: Bundle,
}

impl Entry {
    pub(super) fn new(slot: Slot, bundle: &Bundle) -> Result<Self> {
        let foreign = slot.id.as_deref().is_some_and(|id| !is_amd(id));
        let kind = if foreign { EntryKind::Other } else { EntryKind::of(&slot.region) };
        let identity = match kind {
            EntryKind::Elf => match Elf::parse(&slot.region).and_then(|elf| Identity::of(&elf)) {
                // Code for a chip newer than this library can still be listed and extracted.
                Err(error) if error.is_unsupported() => None,
                identity => Some(identity.map_err(|error| slot.region.blame(error))?),
            },
            EntryKind::Other if !foreign && !slot.region.is_empty() => {
                let reason = format!("entry {} is no ELF file, bitcode or SPIR-V", slot.id.unwrap_or_default());
                return Err(slot.region.blame(Error::malformed(0, reason)));
            }
            _ => None,
        };
        let label = match &slot.id {
            Some(id) => target_of_id(id),
            None if kind == EntryKind::Bitcode => bitcode::chip(&slot.region).map(Target::new),
            None => None,
        };
        Ok(Self { slot, kind, identity, label, bundle: bundle.clone() })
    }

    /// A URI that opens this entry again.
    pub fn uri(&self) -> &Uri {
        self.slot.region.uri()
    }

    /// What it holds.
    pub fn kind(&self) -> EntryKind {
        self.kind
    }

    /// Its bytes, expanded.
    pub fn bytes(&self) -> &[u8] {
        &self.slot.region
    }

    /// Its name in the bundle, such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+`. A bare image has none.
    pub fn id(&self) -> Option<&str> {
        self.slot.id.as_deref()
    }

    /// The bundle that it belongs to.
    pub fn bundle(&self) -> &Bundle {
        &self.bundle
    }

    /// The target in a code object's header, or else in the ID. SPIR-V and unknown chips have none.
    pub fn target(&self) -> Option<Target> {
        self.identity.map(|identity| identity.target).or(self.label)
    }

    /// [`Self::target`] as text. Without one, the ID's word for it, such as `amdgcnspirv`, or `unknown`.
    pub fn target_name(&self) -> String {
        let stated = || self.id().and_then(target_text).unwrap_or("unknown").to_owned();
        self.target().map_or_else(stated, |target| target.to_string())
    }

    /// Whether the runtime would choose and load this for `gpu`: it goes by the ID first, and then by the header.
    pub fn runs_on(&self, gpu: Target) -> bool {
        let demands = [self.label, self.identity.map(|identity| identity.required)];
        demands.iter().any(Option::is_some) && demands.into_iter().flatten().all(|code| gpu.runs(code))
    }

    /// What the runtime demands of a GPU for this entry; see [`CodeObject::required_target`].
    pub fn required_target(&self) -> Option<Target> {
        self.identity.map(|identity| identity.required).or(self.label)
    }

    /// The version of an HSA code object.
    pub fn version(&self) -> Option<u32> {
        self.identity?.version
    }

    /// Reads it as a code object.
    pub fn code_object(&self) -> Result<CodeObject<'_>> {
        let parsed = match self.kind {
            EntryKind::Elf => CodeObject::parse(self.bytes()),
            kind => Err(Error::Unsupported(format!("this entry holds {kind}, not machine code"))),
        };
        parsed.map_err(|error| self.blame(error))
    }

    /// Adds this entry's URI to an error that names no place yet.
    pub fn blame(&self, error: Error) -> Error {
        self.slot.region.blame(error)
    }

    pub(crate) fn release(&self) {
        self.slot.region.release();
    }
}

pub(super) fn is_amd(id: &str) -> bool {
    !id.starts_with("host-") && (id.contains("amdgcn") || id.contains("-amd-") || id.contains("-r600-"))
}

fn target_of_id(id: &str) -> Option<Target> {
    let text = target_text(id)?;
    // Before target IDs, features were written as in `gfx906+sram-ecc`.
    Target::from_id(text).ok().or_else(|| Chip::from_name(text.split([':', '+']).next()?).map(Target::new))
}

/// The end of an ID. The triple before it has three or four parts, and the target can hold dashes of its own.
pub(super) fn target_text(id: &str) -> Option<&str> {
    let text = id.find("-gfx").map_or(id.rsplit('-').next()?, |dash| &id[dash + 1..]);
    (!text.is_empty() && text != "amdhsa").then_some(text)
}

/// Whether `bytes` start like a code object, whatever state the rest is in.
pub(crate) fn is_gpu_elf(bytes: &[u8]) -> bool {
    bytes.starts_with(elf::MAGIC) && bytes.get(18..20) == Some(&EM_AMDGPU.to_le_bytes())
}

/// Whether a file by itself is GPU code, with no ID to say so.
pub(super) fn is_gpu_code(region: &Region) -> bool {
    match EntryKind::of(region) {
        EntryKind::Elf => is_gpu_elf(region),
        // The triple stands as plain text in the string table, which comes last.
        EntryKind::Bitcode => memchr::memmem::rfind(region, b"amdgcn-").is_some(),
        // Compute modules declare the capability `Kernel` first; graphics shaders do not.
        EntryKind::Spirv => (region.get(20..).unwrap_or_default().as_chunks::<8>().0.iter())
            .take_while(|instruction| instruction.starts_with(&[17, 0, 2, 0]))
            .any(|instruction| instruction.ends_with(&[6, 0, 0, 0])),
        EntryKind::Other => false,
    }
}
