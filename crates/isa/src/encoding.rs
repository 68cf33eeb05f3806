//! The binary formats of instructions.

/// The format of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Encoding {
    Sop1,
    Sop2,
    Sopk,
    Sopc,
    Sopp,
    Smem,
    Vop1,
    Vop2,
    Vopc,
    Vop3,
    /// Packed and matrix operations.
    Vop3p,
    Vopd,
    /// VINTRP and VINTERP.
    Interp,
    LdsDir,
    Ds,
    /// MUBUF, MTBUF and VBUFFER.
    Buffer,
    Flat,
    Global,
    Scratch,
    /// MIMG, VIMAGE, VSAMPLE and the tensor operations.
    Image,
    Export,
}

/// A word after a vector instruction that changes how it reads its sources.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Extension {
    /// The first source comes from another lane, by [`Modifier::DppCtrl`](crate::Modifier::DppCtrl).
    Dpp16,
    /// The first source comes from another lane of the same eight, by [`Modifier::Dpp8`](crate::Modifier::Dpp8).
    Dpp8,
    /// Sources and result are bytes or halves of their registers.
    Sdwa,
}
