//! The fields of a kernel descriptor, and the chips that have each.

use std::fmt;

use wavetap_isa::{Chip, Generation};

macro_rules! fields {
    ($($(#[$doc:meta])* $field:ident = $name:literal, $byte:literal, $bit:literal, $width:literal, $chips:expr;)*) => {
        /// A field of a [`KernelDescriptor`](super::KernelDescriptor). A field that moved or grew has one variant
        /// for each layout.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Field {
            $($(#[$doc])* $field,)*
        }

        impl Field {
            /// Every field of any chip, by position.
            pub const ALL: &[Self] = &[$(Self::$field),*];

            /// Its name in lower case, such as `float_round_mode_32`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$field => $name,)*
                }
            }

            /// Whether the descriptors of `chip` have this field.
            pub fn exists_on(self, chip: Chip) -> bool {
                match self {
                    $(Self::$field => $chips(chip),)*
                }
            }

            /// The byte offset of its word, its lowest bit there and its width.
            pub(super) fn layout(self) -> (usize, u32, u32) {
                match self {
                    $(Self::$field => ($byte, $bit, $width),)*
                }
            }
        }
    };
}

fields! {
    /// Bytes of LDS that each workgroup needs, without dynamic LDS.
    GroupSegmentFixedSize = "group_segment_fixed_size", 0, 0, 32, always;
    /// Bytes of scratch that each lane needs, without a dynamic stack.
    PrivateSegmentFixedSize = "private_segment_fixed_size", 4, 0, 32, always;
    /// Bytes of arguments; 0 in old objects.
    KernargSize = "kernarg_size", 8, 0, 32, always;
    /// Where the AGPRs start in the unified file: `4 * (value + 1)`.
    AccumOffset = "accum_offset", 44, 0, 6, Chip::has_unified_vgprs;
    /// A workgroup's waves may run on several compute units.
    TgSplit = "tg_split", 44, 16, 1, Chip::has_unified_vgprs;
    /// Blocks of 8 VGPRs that the halves of a wave64 share.
    SharedVgprCount = "shared_vgpr_count", 44, 0, 4, gfx10_to_11;
    /// Code to prefetch, in units of 128 bytes.
    InstPrefSizeGfx11 = "inst_pref_size", 44, 4, 6, gfx11;
    /// Enter the trap handler first.
    TrapOnStart = "trap_on_start", 44, 10, 1, gfx11;
    /// Enter the trap handler last.
    TrapOnEnd = "trap_on_end", 44, 11, 1, gfx11;
    /// Code to prefetch, in units of 128 bytes.
    InstPrefSize = "inst_pref_size", 44, 4, 8, from_gfx12;
    /// The group launch guarantee.
    GlgEn = "glg_en", 44, 13, 1, from_gfx12;
    /// Named barriers, in blocks of 4.
    NamedBarCnt = "named_bar_cnt", 44, 14, 3, Chip::is_gfx125x;
    /// Waves allocate VGPRs as they run.
    EnableDynamicVgprGfx125 = "enable_dynamic_vgpr", 44, 17, 1, Chip::is_gfx125x;
    /// How memory is divided between LDS and the vector cache.
    TcpSplit = "tcp_split", 44, 18, 3, Chip::is_gfx125x;
    /// Throttle to limit changes in current.
    EnableDidtThrottle = "enable_didt_throttle", 44, 21, 1, Chip::is_gfx125x;
    /// The kernel has image instructions.
    ImageOp = "image_op", 44, 31, 1, from_gfx11;
    /// VGPRs in encoding granules, less one.
    GranulatedWorkitemVgprCount = "granulated_workitem_vgpr_count", 48, 0, 6, always;
    /// SGPRs in blocks of 8, less one.
    GranulatedWavefrontSgprCount = "granulated_wavefront_sgpr_count", 48, 6, 4, before_gfx10;
    /// The waves' initial priority.
    Priority = "priority", 48, 10, 2, always;
    /// The initial rounding of 32-bit floats.
    FloatRoundMode32 = "float_round_mode_32", 48, 12, 2, always;
    /// The initial rounding of 16- and 64-bit floats.
    FloatRoundMode16_64 = "float_round_mode_16_64", 48, 14, 2, always;
    /// The initial flushing of 32-bit denormals.
    FloatDenormMode32 = "float_denorm_mode_32", 48, 16, 2, always;
    /// The initial flushing of 16- and 64-bit denormals.
    FloatDenormMode16_64 = "float_denorm_mode_16_64", 48, 18, 2, always;
    /// Start in privileged mode.
    Priv = "priv", 48, 20, 1, always;
    /// Clamping turns NaN into 0.
    EnableDx10Clamp = "enable_dx10_clamp", 48, 21, 1, before_gfx12;
    /// Schedule a SIMD's workgroups in turn.
    EnableWgRrEn = "enable_wg_rr_en", 48, 21, 1, from_gfx12;
    /// Start in single-step mode.
    DebugMode = "debug_mode", 48, 22, 1, always;
    /// Quiet signalling NaNs as IEEE 754 asks.
    EnableIeeeMode = "enable_ieee_mode", 48, 23, 1, before_gfx12;
    /// Turn performance counters off.
    DisablePerf = "disable_perf", 48, 23, 1, from_gfx12;
    /// Run only one workgroup on a compute unit.
    Bulky = "bulky", 48, 24, 1, always;
    /// A flag for debugging code.
    CdbgUser = "cdbg_user", 48, 25, 1, always;
    /// 16-bit overflow gives the largest finite value.
    Fp16Ovfl = "fp16_ovfl", 48, 26, 1, from_gfx9;
    /// Scratch accesses are non-volatile.
    FlatScratchIsNv = "flat_scratch_is_nv", 48, 27, 1, Chip::is_gfx125x;
    /// A workgroup spreads over both compute units of a pair.
    WgpMode = "wgp_mode", 48, 29, 1, from_gfx10;
    /// Loads and samples report in order.
    MemOrdered = "mem_ordered", 48, 30, 1, from_gfx10;
    /// Scheduling guarantees forward progress.
    FwdProgress = "fwd_progress", 48, 31, 1, from_gfx10;
    /// Set up scratch; without architected flat scratch, pass the wave's offset in an SGPR.
    EnablePrivateSegment = "enable_private_segment", 52, 0, 1, always;
    /// How many SGPRs the dispatch fills.
    UserSgprCount = "user_sgpr_count", 52, 1, 5, not_gfx125x;
    /// How many SGPRs the dispatch fills.
    UserSgprCountGfx125 = "user_sgpr_count", 52, 1, 6, Chip::is_gfx125x;
    /// A trap handler is present.
    EnableTrapHandler = "enable_trap_handler", 52, 6, 1, before_gfx12;
    /// Waves allocate VGPRs as they run.
    EnableDynamicVgpr = "enable_dynamic_vgpr", 52, 6, 1, gfx120x;
    /// Pass the workgroup's x index.
    EnableSgprWorkgroupIdX = "enable_sgpr_workgroup_id_x", 52, 7, 1, always;
    /// Pass the workgroup's y index.
    EnableSgprWorkgroupIdY = "enable_sgpr_workgroup_id_y", 52, 8, 1, always;
    /// Pass the workgroup's z index.
    EnableSgprWorkgroupIdZ = "enable_sgpr_workgroup_id_z", 52, 9, 1, always;
    /// Pass information about the workgroup, such as its number of waves.
    EnableSgprWorkgroupInfo = "enable_sgpr_workgroup_info", 52, 10, 1, always;
    /// Pass work-item IDs: 0 for x, 1 for x and y, 2 for all three.
    EnableVgprWorkitemId = "enable_vgpr_workitem_id", 52, 11, 2, always;
    /// Trap on a watched address.
    EnableExceptionAddressWatch = "enable_exception_address_watch", 52, 13, 1, always;
    /// Trap on a memory violation.
    EnableExceptionMemory = "enable_exception_memory", 52, 14, 1, always;
    /// Filled in at dispatch; 0 in a file.
    GranulatedLdsSize = "granulated_lds_size", 52, 15, 9, always;
    /// Trap on an invalid float operation.
    EnableExceptionFpInvalidOperation = "enable_exception_fp_invalid_operation", 52, 24, 1, always;
    /// Trap on a denormal input.
    EnableExceptionFpDenormalSource = "enable_exception_fp_denormal_source", 52, 25, 1, always;
    /// Trap on float division by zero.
    EnableExceptionFpDivisionByZero = "enable_exception_fp_division_by_zero", 52, 26, 1, always;
    /// Trap on float overflow.
    EnableExceptionFpOverflow = "enable_exception_fp_overflow", 52, 27, 1, always;
    /// Trap on float underflow.
    EnableExceptionFpUnderflow = "enable_exception_fp_underflow", 52, 28, 1, always;
    /// Trap on an inexact float result.
    EnableExceptionFpInexact = "enable_exception_fp_inexact", 52, 29, 1, always;
    /// Trap on integer division by zero.
    EnableExceptionIntDivideByZero = "enable_exception_int_divide_by_zero", 52, 30, 1, always;
    /// Pass the buffer resource for scratch.
    EnableSgprPrivateSegmentBuffer = "enable_sgpr_private_segment_buffer", 56, 0, 1, always;
    /// Pass the dispatch packet's address.
    EnableSgprDispatchPtr = "enable_sgpr_dispatch_ptr", 56, 1, 1, always;
    /// Pass the queue's address.
    EnableSgprQueuePtr = "enable_sgpr_queue_ptr", 56, 2, 1, always;
    /// Pass the arguments' address.
    EnableSgprKernargSegmentPtr = "enable_sgpr_kernarg_segment_ptr", 56, 3, 1, always;
    /// Pass the dispatch's number.
    EnableSgprDispatchId = "enable_sgpr_dispatch_id", 56, 4, 1, always;
    /// Pass the value for FLAT_SCRATCH.
    EnableSgprFlatScratchInit = "enable_sgpr_flat_scratch_init", 56, 5, 1, always;
    /// Pass a lane's scratch size.
    EnableSgprPrivateSegmentSize = "enable_sgpr_private_segment_size", 56, 6, 1, always;
    /// Waves have 32 lanes.
    EnableWavefrontSize32 = "enable_wavefront_size32", 56, 10, 1, from_gfx10;
    /// The stack size is not known at compile time.
    UsesDynamicStack = "uses_dynamic_stack", 56, 11, 1, always;
    /// Dwords of arguments to pass in user SGPRs.
    KernargPreloadLength = "kernarg_preload_length", 58, 0, 7, Chip::has_kernarg_preload;
    /// The first dword of the arguments that is preloaded.
    KernargPreloadOffset = "kernarg_preload_offset", 58, 7, 9, Chip::has_kernarg_preload;
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

fn always(_: Chip) -> bool {
    true
}

fn from_gfx9(chip: Chip) -> bool {
    chip.generation() >= Generation::Gfx9
}

fn from_gfx10(chip: Chip) -> bool {
    chip.generation() >= Generation::Gfx10
}

fn from_gfx11(chip: Chip) -> bool {
    chip.generation() >= Generation::Gfx11
}

fn from_gfx12(chip: Chip) -> bool {
    chip.generation() >= Generation::Gfx12
}

fn before_gfx10(chip: Chip) -> bool {
    !from_gfx10(chip)
}

fn before_gfx12(chip: Chip) -> bool {
    !from_gfx12(chip)
}

fn gfx10_to_11(chip: Chip) -> bool {
    from_gfx10(chip) && before_gfx12(chip)
}

fn gfx11(chip: Chip) -> bool {
    chip.generation() == Generation::Gfx11
}

fn gfx120x(chip: Chip) -> bool {
    from_gfx12(chip) && not_gfx125x(chip)
}

fn not_gfx125x(chip: Chip) -> bool {
    !chip.is_gfx125x()
}
