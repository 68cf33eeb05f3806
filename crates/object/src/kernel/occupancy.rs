//! How many waves of a kernel fit on a SIMD at once, counted as the compiler counts them.

use wavetap_isa::Generation;

use super::{Field, Kernel, KernelDescriptor};

/// The largest workgroup of any chip.
const MAX_WORKGROUP_SIZE: u32 = 1024;

/// The resource that runs out first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limiter {
    /// None: every wave slot is filled.
    WaveSlots,
    /// Vector registers, AGPRs included.
    Vgprs,
    /// Scalar registers.
    Sgprs,
    /// LDS.
    Lds,
    /// Workgroups of this size leave slots empty, or use up the barriers.
    WorkgroupSize,
}

impl Limiter {
    /// `none`, `vgprs`, `sgprs`, `lds` or `block`.
    pub fn name(self) -> &'static str {
        match self {
            Self::WaveSlots => "none",
            Self::Vgprs => "vgprs",
            Self::Sgprs => "sgprs",
            Self::Lds => "lds",
            Self::WorkgroupSize => "block",
        }
    }
}

/// How full a kernel can keep a SIMD.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Occupancy {
    /// The waves on the fullest SIMD.
    pub waves_per_simd: u32,
    /// What keeps that number from being higher.
    pub limiter: Limiter,
}

impl Kernel<'_> {
    /// The occupancy for workgroups of `block` work-items, each with `dynamic_lds` bytes of dynamic LDS. Without
    /// `block`, the workgroup size is the one that the kernel requires, or else the smallest or largest that it allows,
    /// whichever gives more waves.
    ///
    /// It is 0 where the kernel cannot be launched in that way.
    pub fn occupancy(&self, block: Option<u32>, dynamic_lds: u32) -> Occupancy {
        let (descriptor, chip) = (&self.descriptor, self.descriptor.chip());
        let required = self.metadata.required_workgroup_size.map(|size| size.into_iter().fold(1, u32::saturating_mul));
        let largest = required.or(self.metadata.max_flat_workgroup_size).filter(|&size| size != 0);
        let largest = largest.map_or(MAX_WORKGROUP_SIZE, |size| size.min(MAX_WORKGROUP_SIZE));
        let allowed = if required.is_some() { largest } else { 1 }..=largest;
        if block.is_some_and(|block| !allowed.contains(&block)) {
            return Occupancy { waves_per_simd: 0, limiter: Limiter::WorkgroupSize };
        }
        let lds = descriptor.lds_size().saturating_add(dynamic_lds);
        if lds > chip.max_lds() {
            return Occupancy { waves_per_simd: 0, limiter: Limiter::Lds };
        }

        let waves = |size: u32| block.unwrap_or(size).div_ceil(descriptor.wave_size().lanes());
        let (fewest, most) = (waves(*allowed.start()), waves(largest));
        let unit = ComputeUnit::of(descriptor);
        let limits = [
            (chip.max_waves_per_simd(), Limiter::WaveSlots),
            (waves_by_vgprs(descriptor), Limiter::Vgprs),
            (self.waves_by_sgprs(), Limiter::Sgprs),
            (unit.waves_per_simd(fewest, most, 0), Limiter::WorkgroupSize),
            (unit.waves_per_simd(fewest, most, lds), Limiter::Lds),
        ];
        let (waves_per_simd, limiter) = limits.into_iter().min_by_key(|limit| limit.0).unwrap_or(limits[0]);
        Occupancy { waves_per_simd, limiter }
    }

    fn waves_by_sgprs(&self) -> u32 {
        // The descriptor counts SGPRs in granules of 8, but the threshold of 100 lies inside a granule. So the
        // metadata's exact count is used, as far as it agrees with the descriptor.
        let allocated = self.descriptor.sgprs();
        let used = self.metadata.sgprs.map_or(allocated, |used| used.clamp(allocated - 7, allocated));
        let thresholds: &[u32] = match self.descriptor.chip().generation() {
            Generation::Gfx6 | Generation::Gfx7 => &[48, 56, 64, 72, 80],
            Generation::Gfx8 | Generation::Gfx9 => &[80, 88, 100],
            _ => return u32::MAX,
        };
        10 - thresholds.iter().filter(|&&threshold| used > threshold).count() as u32
    }
}

fn waves_by_vgprs(descriptor: &KernelDescriptor) -> u32 {
    let (chip, size) = (descriptor.chip(), descriptor.wave_size());
    (chip.vgprs_per_simd(size) / descriptor.vgprs().next_multiple_of(chip.vgpr_allocation_granule(size))).max(1)
}

/// The SIMDs that one workgroup's waves can spread over, with what they share.
struct ComputeUnit {
    simds: u32,
    wave_slots: u32,
    barriers: u32,
    lds: u32,
}

impl ComputeUnit {
    fn of(descriptor: &KernelDescriptor) -> Self {
        let chip = descriptor.chip();
        let (simds, barriers, lds) = if chip.generation() < Generation::Gfx10 || chip.is_gfx125x() {
            (4, 16, chip.max_lds())
        } else if descriptor.is_set(Field::WgpMode) {
            (4, 32, 2 * chip.max_lds())
        } else {
            (2, 16, chip.max_lds())
        };
        Self { simds, wave_slots: simds * chip.max_waves_per_simd(), barriers, lds }
    }

    /// How many workgroups of this many waves fit. A lone wave needs no barrier.
    fn workgroups(&self, waves: u32, lds: u32) -> u32 {
        let by_barriers = if waves == 1 { u32::MAX } else { self.barriers };
        (self.wave_slots / waves).min(by_barriers).min(self.lds / lds.max(1)).max(1)
    }

    /// The waves on each SIMD, for workgroups that may have from `fewest` to `most` waves. If the smallest workgroups
    /// fill the unit better than the largest, they are counted at the largest size at which as many of them still fit.
    fn waves_per_simd(&self, fewest: u32, most: u32, lds: u32) -> u32 {
        let (small, large) = (self.workgroups(fewest, lds), self.workgroups(most, lds));
        let waves =
            if small * fewest > large * most { small * most.min(self.wave_slots / small) } else { large * most };
        waves.div_ceil(self.simds)
    }
}
