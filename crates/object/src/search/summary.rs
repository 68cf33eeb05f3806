//! Code objects and what their kernels need, as plain values that outlive the input.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Serialize;

use super::Found;
use crate::{DemangleCache, Entry, EntryKind, Kernel, Result};

/// A row of `wavetap ls`. The names of the fields are the keys of its JSON, which users' scripts read.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct EntrySummary {
    /// Where it is.
    pub uri: String,
    /// The [name](EntryKind::name) of its kind.
    pub kind: &'static str,
    /// The target that it was compiled for.
    pub target: String,
    /// Its bytes, once decompressed.
    pub size: usize,
    /// The version of its code object format.
    pub version: Option<u32>,
    /// The number of its bundle.
    pub bundle: usize,
    /// The format of its bundle.
    pub container: String,
    /// The name in a static library, or the key in a `.kpack` archive.
    pub member: Option<String>,
    /// The path within the innermost package.
    pub path: Option<String>,
    /// What its bundle calls it.
    pub id: Option<String>,
}

impl EntrySummary {
    /// Describes an entry.
    pub fn of(entry: &Entry) -> Self {
        Self {
            uri: entry.uri().to_string(),
            kind: entry.kind().name(),
            target: entry.target_name(),
            size: entry.bytes().len(),
            version: entry.version(),
            bundle: entry.bundle().number(),
            container: entry.bundle().format().to_string(),
            member: entry.bundle().member().map(str::to_owned),
            path: entry.uri().member_path().map(|path| path.to_string_lossy().into_owned()),
            id: entry.id().map(str::to_owned),
        }
    }
}

/// A row of `wavetap kernels`. The names of the fields are the keys of its JSON, which users' scripts read.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct KernelSummary {
    /// Its code object.
    pub uri: Arc<str>,
    /// The target that it was compiled for.
    pub target: Arc<str>,
    /// Its mangled name.
    pub name: Arc<str>,
    /// Its demangled name.
    pub demangled: Arc<str>,
    /// What it needs.
    #[serde(flatten)]
    pub resources: Resources,
}

/// The counts come from the metadata, or from the descriptor where the metadata has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct Resources {
    /// With a unified register file, this includes the AGPRs.
    pub vgprs: u32,
    /// `None` where the chip has AGPRs and the metadata does not count them.
    pub agprs: Option<u32>,
    /// Scalar registers.
    pub sgprs: u32,
    /// Vector registers that the kernel itself spills.
    pub vgpr_spills: u32,
    /// Scalar registers that the kernel itself spills.
    pub sgpr_spills: u32,
    /// Bytes for each workgroup.
    pub lds: u32,
    /// Bytes for each lane.
    pub scratch: u32,
    /// Whether the stack can grow beyond `scratch`.
    pub dynamic_stack: bool,
    /// The lanes of a wave.
    pub wave_size: u32,
    /// The occupancy.
    pub waves_per_simd: u32,
    /// The [name](crate::Limiter::name) of what bounds the occupancy.
    pub limiter: &'static str,
    /// The bytes of the kernel's own instructions, without those of the functions that it calls.
    pub code_size: u64,
}

/// The launch that the occupancy is computed for; see [`Kernel::occupancy`].
#[derive(Clone, Copy, Debug, Default)]
pub struct LaunchShape {
    /// The work-items of a workgroup.
    pub block: Option<u32>,
    /// Bytes for each workgroup.
    pub dynamic_lds: u32,
}

impl Found {
    /// The kernels that the search asks for, each with its summary. Bitcode and SPIR-V have none.
    pub fn summaries(&self, launch: LaunchShape, names: &DemangleCache) -> Result<Vec<(Kernel<'_>, KernelSummary)>> {
        if self.entry.kind() != EntryKind::Elf {
            return Ok(Vec::new());
        }
        let object = self.entry.code_object()?;
        let kernels = object.kernels_where(|kernel| self.wants(&kernel.name))?;
        // Only handwritten kernels lack a size, and finding where those end takes longer.
        let functions =
            if kernels.iter().all(|it| it.code_size.is_some()) { Vec::new() } else { object.functions()? };
        let sizes: HashMap<_, _> =
            functions.iter().map(|it| ((it.section, it.address), it.code.len() as u64)).collect();
        let (uri, target) = (Arc::from(self.entry.uri().to_string()), Arc::from(self.entry.target_name()));
        let summarize = |kernel: &Kernel<'_>| {
            let (metadata, descriptor) = (&kernel.metadata, &kernel.descriptor);
            let occupancy = kernel.occupancy(launch.block, launch.dynamic_lds);
            let resources = Resources {
                vgprs: metadata.vgprs.unwrap_or(descriptor.vgprs()),
                agprs: metadata.agprs.or((!descriptor.chip().has_agprs()).then_some(0)),
                sgprs: metadata.sgprs.unwrap_or(descriptor.sgprs()),
                vgpr_spills: metadata.vgpr_spills,
                sgpr_spills: metadata.sgpr_spills,
                lds: metadata.lds_size,
                scratch: metadata.scratch_size,
                dynamic_stack: metadata.uses_dynamic_stack,
                wave_size: descriptor.wave_size().lanes(),
                waves_per_simd: occupancy.waves_per_simd,
                limiter: occupancy.limiter.name(),
                code_size: kernel.code_size.or(sizes.get(&(kernel.section, kernel.entry)).copied()).unwrap_or(0),
            };
            let (name, demangled) = names.both(&kernel.name);
            KernelSummary { uri: Arc::clone(&uri), target: Arc::clone(&target), name, demangled, resources }
        };
        let summaries: Vec<_> = kernels.iter().map(summarize).collect();
        Ok(kernels.into_iter().zip(summaries).collect())
    }
}
