//! The sizes of each chip's register files and LDS, and the steps in which they are handed out.

use super::table::LARGE_VGPR_FILE;
use super::{Chip, Generation, WaveSize};

impl Chip {
    /// The VGPRs that a lane of a SIMD holds for all its waves together.
    pub fn vgprs_per_simd(self, size: WaveSize) -> u32 {
        if self.has_unified_vgprs() {
            512
        } else if self.generation() < Generation::Gfx10 {
            256
        } else if self.has(LARGE_VGPR_FILE) {
            1536 * 32 / size.lanes()
        } else {
            1024 * 32 / size.lanes()
        }
    }

    /// The most VGPRs that one wave can have; with a unified file this includes its AGPRs.
    pub fn max_vgprs(self) -> u32 {
        if self.is_gfx125x() {
            1024
        } else if self.has_unified_vgprs() {
            512
        } else {
            256
        }
    }

    /// The step in which the hardware hands out VGPRs.
    pub fn vgpr_allocation_granule(self, size: WaveSize) -> u32 {
        if self.has_unified_vgprs() {
            8
        } else if self.has(LARGE_VGPR_FILE) {
            24 * 32 / size.lanes()
        } else if self.version() >= (10, 3, 0) {
            16 * 32 / size.lanes()
        } else {
            8 * 32 / size.lanes()
        }
    }

    /// The unit of the VGPR count in a kernel descriptor.
    pub fn vgpr_encoding_granule(self, size: WaveSize) -> u32 {
        if self.has_unified_vgprs() {
            8
        } else if self.is_gfx125x() {
            16 * 32 / size.lanes()
        } else {
            8 * 32 / size.lanes()
        }
    }

    /// How many SGPRs code can name as `s0` and up, which excludes VCC, FLAT_SCRATCH and XNACK_MASK.
    pub fn max_sgprs(self) -> u32 {
        match self.generation() {
            Generation::Gfx8 | Generation::Gfx9 => 102,
            generation if generation >= Generation::Gfx10 => 106,
            _ => 104,
        }
    }

    /// The most waves that one SIMD holds.
    pub fn max_waves_per_simd(self) -> u32 {
        match self.version() {
            _ if self.has_unified_vgprs() => 8,
            (..10, _, _) => 10,
            (10, ..3, _) => 20,
            _ => 16,
        }
    }

    /// The SIMDs of a compute unit. From gfx10 on, two compute units form a workgroup processor.
    pub fn simds_per_compute_unit(self) -> u32 {
        if self.generation() >= Generation::Gfx10 { 2 } else { 4 }
    }

    /// The compute units of the best-known product with this chip, such as the MI300X for gfx942. Chips before gfx9,
    /// and those with no product, get 64.
    pub fn compute_units(self) -> u32 {
        match self.name() {
            "gfx941" | "gfx942" => 304,
            "gfx950" => 256,
            "gfx940" => 228,
            "gfx908" => 120,
            "gfx90a" => 104,
            "gfx1100" => 96,
            "gfx1030" => 80,
            "gfx906" | "gfx1101" => 60,
            "gfx1010" | "gfx1011" | "gfx1031" | "gfx1151" => 40,
            "gfx1032" | "gfx1102" | "gfx1200" => 32,
            "gfx1013" => 24,
            "gfx1012" => 22,
            "gfx904" => 20,
            "gfx1034" | "gfx1150" => 16,
            "gfx1035" | "gfx1103" => 12,
            "gfx902" => 11,
            "gfx90c" | "gfx1033" | "gfx1152" => 8,
            "gfx1153" => 4,
            "gfx909" => 3,
            "gfx1036" => 2,
            _ => 64,
        }
    }

    /// The most LDS that one workgroup can have, in bytes.
    pub fn max_lds(self) -> u32 {
        match self.version() {
            (..7, _, _) => 32 << 10,
            (9, 5, _) => 160 << 10,
            (12, 5, _) => 320 << 10,
            _ => 64 << 10,
        }
    }

    /// The step in which the hardware hands out LDS, in bytes.
    pub fn lds_granule(self) -> u32 {
        match self.version() {
            (..7, _, _) => 256,
            (9, 5, _) => 1280,
            (12, 5, _) => 2048,
            _ => 512,
        }
    }
}
