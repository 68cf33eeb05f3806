//! The kinds of instruction that the hazard rules tell apart.

/// A set of kinds of instruction, one bit each. An instruction can be of several.
pub(super) type Kinds = u64;

pub const SALU: Kinds = 1 << 0;
pub const VMEM: Kinds = 1 << 1;
pub const LDS: Kinds = 1 << 2;

// Each vector ALU instruction is of exactly one of these.
/// Neither transcendental nor a dot product nor a matrix operation.
pub const PLAIN: Kinds = 1 << 3;
pub const TRANS: Kinds = 1 << 4;
pub const DOT: Kinds = 1 << 5;
pub const WMMA: Kinds = 1 << 6;
/// An MFMA of two passes on inputs narrower than 32 bits, or on `f32` before gfx942.
pub const XDL_SHORT: Kinds = 1 << 7;
/// The same with more passes. XDL is AMD's name for the unit that runs these.
pub const XDL_LONG: Kinds = 1 << 8;
/// An MFMA of two passes on `f32`, from gfx942 on.
pub const SGEMM_SHORT: Kinds = 1 << 9;
pub const SGEMM_LONG: Kinds = 1 << 10;
/// An MFMA on `f64`.
pub const DGEMM_4X4: Kinds = 1 << 11;
pub const DGEMM_16X16: Kinds = 1 << 12;

pub const DPP: Kinds = 1 << 13;
pub const READLANE: Kinds = 1 << 14;
pub const READFIRSTLANE: Kinds = 1 << 15;
pub const WRITELANE: Kinds = 1 << 16;
pub const PERMLANE: Kinds = 1 << 17;
pub const DIV_FMAS: Kinds = 1 << 18;
pub const FMA_F64: Kinds = 1 << 19;
pub const ACC_READ: Kinds = 1 << 20;
pub const ACC_WRITE: Kinds = 1 << 21;
/// Moves its result within the register, by SDWA or `op_sel`.
pub const DST_SEL: Kinds = 1 << 22;
/// Has `vccz` or `execz` as a source.
pub const READS_ZERO_FLAG: Kinds = 1 << 23;
/// Sends more than 64 bits a lane to memory, unless it is a buffer access with its offset in an SGPR.
pub const WIDE_STORE: Kinds = 1 << 24;
pub const SETREG: Kinds = 1 << 25;
pub const GETREG: Kinds = 1 << 26;
pub const SETVSKIP: Kinds = 1 << 27;
pub const RFE: Kinds = 1 << 28;
/// Messages, thread traces and GDS.
pub const MESSAGE: Kinds = 1 << 29;
pub const S_MOVREL: Kinds = 1 << 30;
/// Takes an LDS address from M0.
pub const LDS_BY_M0: Kinds = 1 << 31;
/// Reads its destination as a source. Keeping a part of it does not count.
pub const ACCUMULATES: Kinds = 1 << 32;
pub const SMEM: Kinds = 1 << 33;
pub const V_NOP: Kinds = 1 << 34;
/// A packed operation, or a conversion that can fill a part of a register. LLVM pads these like `DST_SEL`.
pub const PACKS: Kinds = 1 << 35;
pub const BUFFER: Kinds = 1 << 36;
/// An image instruction that names its address registers one by one, in two or more extra words.
pub const LONG_IMAGE: Kinds = 1 << 37;
pub const FLOAT_ATOMIC: Kinds = 1 << 38;
pub const DENORM_MODE: Kinds = 1 << 39;
/// A load whose data goes to LDS, which AMD calls LDS DMA.
pub const INTO_LDS: Kinds = 1 << 40;
/// Would be a `WIDE_STORE`, but has its offset in an SGPR.
pub const WIDE_STORE_BY_SGPR: Kinds = 1 << 41;

pub const XDL: Kinds = XDL_SHORT | XDL_LONG;
pub const SGEMM: Kinds = SGEMM_SHORT | SGEMM_LONG;
pub const DGEMM: Kinds = DGEMM_4X4 | DGEMM_16X16;
pub const MFMA: Kinds = XDL | SGEMM | DGEMM;
/// The vector ALU apart from matrices.
pub const VALU: Kinds = PLAIN | TRANS | DOT;
pub const ANY_VALU: Kinds = VALU | MFMA | WMMA;
pub const MEMORY: Kinds = VMEM | LDS;
