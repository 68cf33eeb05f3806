//! Ways to classify an operation: its control flow, its execution unit, its wait counter and its properties.

/// Where execution goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Flow {
    /// To the next instruction.
    Next,
    /// To [`Inst::branch_target`](crate::Inst::branch_target).
    Jump,
    /// To [`Inst::branch_target`](crate::Inst::branch_target) or to the next instruction.
    Branch,
    /// To [`Inst::branch_target`](crate::Inst::branch_target), with the return address in
    /// [`Role::Dst`](crate::Role::Dst).
    Call,
    /// To an address in registers: above all `s_setpc_b64`, which is a return, a tail call or a long jump.
    IndirectJump,
    /// To an address in registers, with the return address in [`Role::Dst`](crate::Role::Dst).
    IndirectCall,
    /// To the trap handler, which may come back to the next instruction.
    Trap,
    /// Nowhere: the wave ends.
    End,
}

impl Flow {
    /// Whether execution can reach the next instruction, either directly or when a call or a trap returns.
    #[inline]
    pub const fn falls_through(self) -> bool {
        !matches!(self, Self::Jump | Self::IndirectJump | Self::End)
    }
}

/// The kind of work that an instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Class {
    /// Scalar arithmetic.
    ScalarAlu,
    /// Vector arithmetic, apart from matrices.
    VectorAlu,
    /// MFMA, WMMA and their sparse forms.
    Matrix,
    /// Scalar loads, stores and cache control.
    ScalarMemory,
    /// Flat, global, scratch, buffer and image operations.
    VectorMemory,
    /// LDS and GDS operations.
    Lds,
    /// Exports of graphics shaders.
    Export,
    /// Jumps, branches, calls and returns.
    Branch,
    /// Waits, barriers, messages, hints and the end of the program.
    Control,
}

/// A counter of operations in flight. Older generations count several kinds on one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Counter {
    /// `vmcnt`, later `loadcnt`: vector loads, and before gfx10 stores too.
    Load,
    /// `vscnt`, later `storecnt`: vector stores, and atomics that return nothing.
    Store,
    /// `samplecnt`, from gfx12 on.
    Sample,
    /// `bvhcnt`, from gfx12 on.
    Bvh,
    /// `lgkmcnt`, later `dscnt`: LDS and flat operations, and before gfx12 all that [`Counter::Km`] counts.
    Lds,
    /// `kmcnt`, from gfx12 on: scalar memory and messages.
    Km,
    /// `expcnt`: exports, and parameter loads.
    Export,
    /// `asynccnt` of gfx1250.
    Async,
    /// `tensorcnt` of gfx1250.
    Tensor,
    /// `xcnt` of gfx1250: accesses whose address is not translated yet.
    X,
}

impl Counter {
    /// Every counter.
    pub const ALL: &[Counter] = {
        use Counter::*;
        &[Load, Store, Sample, Bvh, Lds, Km, Export, Async, Tensor, X]
    };
}

/// A trait that a family of operations shares. [`Op::is`](crate::Op::is) tests for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Property {
    /// Passes control by state that its operands do not show: the fork and join of gfx9, the subvector loops of gfx10,
    /// and the return from a trap handler.
    IrregularFlow,
    /// Branches on a flag that only a debugger sets.
    DebuggerBranch,
    /// Waits for a counter or an event.
    Wait,
    /// Affects only scheduling, timing or tracing.
    Hint,
    /// Sends a message or trace data out of the compute unit.
    Message,
    /// Copies a value without computing on it.
    Move,
    /// Exchanges data between its destination and its first source.
    Exchanges,
    /// Adds to the old value of its destination, as `v_fmac_f32` does.
    Accumulates,
    /// May read or write other lanes than its own, even those that EXEC disables. DPP lets other operations do that
    /// too, so for an instruction ask [`Inst::crosses_lanes`](crate::Inst::crosses_lanes).
    CrossLane,
    /// Is one of the `v_permlane` operations.
    Permlane,
    /// Interpolates an attribute of a pixel shader.
    Interpolation,
    /// Runs on the transcendental unit.
    Transcendental,
    /// Gives an infinity for a zero, which IEEE 754 signals as a division by zero and not as an overflow.
    PoleAtZero,
    /// Multiplies the parts of two registers, and sums the products.
    DotProduct,
    /// Is one of the `v_pk` operations, which work on two values at once. `op_sel` chooses which halves it reads.
    Packed,
    /// Converts or narrows several values, and packs the results into registers.
    PackedConversion,
    /// Takes each source as a 16-bit or as a 32-bit float, as `op_sel_hi` chooses.
    MixedPrecision,
    /// Rounds by the random bits in its second source.
    StochasticRounding,
}

impl Property {
    /// Its bit in a set of properties.
    pub(crate) const fn bit(self) -> u32 {
        1 << self as u8
    }
}
