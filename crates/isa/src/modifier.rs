//! The fields of an instruction that are not operands.

/// A field that changes what an operation does. [`Inst::modifier`](crate::Inst::modifier) gives its raw value.
///
/// A trailing digit is the source that the modifier applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Modifier {
    /// Negates a source; in packed operations its low half.
    Neg0,
    Neg1,
    Neg2,
    /// Takes the absolute value of a source, before it is negated.
    Abs0,
    Abs1,
    Abs2,
    /// Sign-extends the part of a source that SDWA selects.
    Sext0,
    Sext1,
    Sext2,
    /// Negates the high half of a packed source. The mixed-precision operations have `Abs` in its place.
    NegHi0,
    NegHi1,
    NegHi2,
    /// Reads the high half of a source, also where the text says `.h`; in packed operations, for the low result.
    /// In `v_permlane16` and `v_permlanex16`, `OpSel0` fetches inactive lanes and `OpSel1` is the bound control.
    OpSel0,
    OpSel1,
    OpSel2,
    /// Writes the high half of the result.
    OpSelDst,
    /// Reads the high half of a packed source for the high result.
    OpSelHi0,
    OpSelHi1,
    OpSelHi2,
    /// Saturates the result.
    Clamp,
    /// Multiplies the result by 2 (1), 4 (2) or 0.5 (3).
    Omod,
    /// The byte that a conversion reads or writes.
    ByteSel,
    /// The part of the scale that a conversion uses.
    ScaleSel,
    /// The truth table of `v_bitop3` and `v_dual_bitop2`.
    Bitop3,

    /// The lane pattern of DPP16.
    DppCtrl,
    /// The eight 3-bit lane numbers of DPP8.
    Dpp8,
    RowMask,
    BankMask,
    /// Lanes without a source read zero and are not skipped.
    BoundCtrl,
    /// Fetches from inactive lanes.
    Fi,

    /// The part of the result that SDWA writes: bytes 0 to 3, words 4 and 5, all 6. An operation without this
    /// modifier writes all.
    DstSel,
    /// What SDWA does with the rest of the result: 0 zeroes, 1 sign-extends, 2 keeps.
    DstUnused,
    Src0Sel,
    Src1Sel,

    /// The size of the group of blocks in which an MFMA broadcasts A. In an `f8f6f4` MFMA, the format of A.
    Cbsz,
    /// Which block of each group an MFMA broadcasts. In a sparse MFMA, which set of indices it uses.
    Abid,
    /// How an MFMA permutes B between groups of lanes. In an `f8f6f4` MFMA, the format of B.
    Blgp,
    /// The bits of `Blgp` where they negate the matrices of a double-precision MFMA.
    NegMatrices,
    IndexKey,
    MatrixAFmt,
    MatrixBFmt,
    MatrixAScale,
    MatrixBScale,
    MatrixAScaleFmt,
    MatrixBScaleFmt,
    MatrixAReuse,
    MatrixBReuse,

    /// The byte offset of a memory access, sign-extended where it is signed.
    Offset,
    /// The offsets of an LDS access to two addresses, in elements.
    Offset0,
    Offset1,
    /// The pattern of `ds_swizzle_b32`.
    Swizzle,
    Gds,
    /// A buffer access has an offset in a VGPR.
    Offen,
    /// A buffer access has the index of a record in a VGPR.
    Idxen,
    Format,
    /// The load goes to LDS, not to registers.
    Lds,
    /// A scratch access has an address in a VGPR.
    Sve,
    /// A load also gives a status word, which says whether the texture was resident.
    Tfe,
    /// This and the next nine are cache policies. [`Inst::scope`](crate::Inst::scope) interprets those on coherence.
    Glc,
    Slc,
    Dlc,
    Scc,
    Sc0,
    Sc1,
    Nt,
    Nv,
    Th,
    Scope,
    ScaleOffset,

    Dmask,
    Dim,
    Unorm,
    Da,
    R128,
    A16,
    D16,
    Lwe,

    /// How many more words hold the addresses of an image operation.
    Nsa,

    High,
    WaitExp,
    WaitVdst,
    WaitVaVdst,
    WaitVmVsrc,
    /// Where an export goes.
    Target,
    /// Which sources an export sends.
    Enable,
    Compr,
    Done,
    Vm,
    RowEn,
}
