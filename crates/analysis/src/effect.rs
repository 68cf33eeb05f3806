//! What the analyses need to know about an instruction, worked out once.

use std::ops::BitOrAssign;

use wavetap_isa::hazard::Traits;
use wavetap_isa::{
    Class, Counters, Flow, HardwareRegister, Inst, Op, Operand, Property, Reg, RegSet, Role, Space, Waits,
};

/// How an instruction changes the set of active lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExecChange {
    /// It does not write EXEC.
    None,
    /// It can only disable lanes.
    Narrows,
    /// It can only enable lanes.
    Widens,
    /// It can do both.
    Any,
}

/// What one instruction does to the state of a wave.
///
/// A library has some hundred thousand of these, and every pass looks them up at random. So the size matters, and the
/// fields that most passes need are together in memory.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[repr(C)]
pub struct Effect {
    /// The instruction.
    pub inst: Inst,
    /// How it changes EXEC.
    pub exec: ExecChange,
    /// Whether it may read or write lanes that EXEC disables.
    pub crosses_lanes: bool,
    /// Whether it may touch other registers than those that it names.
    pub is_indexed: bool,
    /// Whether it is a call, or a jump through registers, which may be a tail call.
    pub may_call: bool,
    /// Whether it transfers control in a way that the graph does not show, as `s_cbranch_g_fork` and `s_rfe_b64` do.
    pub has_hidden_edges: bool,
    /// Whether it starts a load into registers, or waits for a counter.
    pub loads_or_waits: bool,
    /// Whether it accesses LDS.
    pub uses_lds: bool,
    /// Whether it may write the register MODE, and so change how floats are computed.
    pub writes_mode: bool,
    /// Whether [`Traits::of`] finds anything. Few instructions have traits, which are too large to store for all.
    has_traits: bool,
    /// What [`Inst::counters`] gives.
    pub counters: Counters,
    /// What [`Inst::waits`] gives.
    pub waits: Waits,
    /// What [`Inst::writes`] gives.
    pub writes: RegSet,
    /// What [`Inst::reads`] gives.
    pub reads: RegSet,
}

impl Effect {
    /// Examines `inst`.
    pub fn of(inst: Inst) -> Self {
        let (writes, waits, counters) = (inst.writes(), inst.waits(), inst.counters());
        let writes_exec = writes.contains(Reg::ExecLo) || writes.contains(Reg::ExecHi);
        Self {
            inst,
            reads: inst.reads(),
            writes,
            waits,
            counters,
            exec: if writes_exec { exec_change(&inst) } else { ExecChange::None },
            crosses_lanes: inst.crosses_lanes(),
            is_indexed: inst.indexes_registers(),
            may_call: matches!(inst.flow(), Flow::Call | Flow::IndirectCall | Flow::IndirectJump),
            has_hidden_edges: inst.op().is(Property::IrregularFlow),
            loads_or_waits: !waits.is_empty() || !counters.is_empty() && !writes.is_empty(),
            has_traits: Traits::of(&inst) != Traits::default(),
            uses_lds: inst.class() == Class::Lds && inst.memory().is_some_and(|it| it.space == Space::Lds),
            writes_mode: writes_mode(&inst),
        }
    }

    /// Whether it may write a vector register in a lane that EXEC disables.
    #[inline]
    pub fn writes_inactive_lanes(&self) -> bool {
        self.crosses_lanes && !self.writes.vectors().is_empty()
    }
}

/// The union of the effects of some instructions.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct EffectSummary {
    /// The registers that any of them reads.
    pub reads: RegSet,
    /// The registers that any of them writes.
    pub writes: RegSet,
    /// Whether any may touch other registers than those that it names, or switches VGPR indexing on.
    pub is_indexed: bool,
    /// Whether any has [hidden edges](Effect::has_hidden_edges).
    pub has_hidden_edges: bool,
    /// The hazards that they bring into play.
    pub traits: Traits,
    /// Whether any accesses LDS.
    pub uses_lds: bool,
    /// Whether any may write the register MODE.
    pub writes_mode: bool,
    /// Whether any can switch on one of the [`Modes`](crate::Modes).
    pub(crate) sets_modes: bool,
    pub(crate) may_call: bool,
}

impl EffectSummary {
    #[inline]
    pub(crate) fn add(&mut self, effect: &Effect) {
        let op = effect.inst.op();
        self.reads |= effect.reads;
        self.writes |= effect.writes;
        self.is_indexed |= effect.is_indexed || op == Op::SSetGprIdxOn;
        self.has_hidden_edges |= effect.has_hidden_edges;
        self.uses_lds |= effect.uses_lds;
        self.writes_mode |= effect.writes_mode;
        self.sets_modes |= matches!(op, Op::SSetGprIdxOn | Op::SSetvskip);
        self.may_call |= effect.may_call;
        if effect.has_traits {
            self.traits |= &Traits::of(&effect.inst);
        }
    }
}

impl BitOrAssign<&Self> for EffectSummary {
    fn bitor_assign(&mut self, other: &Self) {
        self.reads |= other.reads;
        self.writes |= other.writes;
        self.is_indexed |= other.is_indexed;
        self.has_hidden_edges |= other.has_hidden_edges;
        self.traits |= &other.traits;
        self.uses_lds |= other.uses_lds;
        self.writes_mode |= other.writes_mode;
        self.sets_modes |= other.sets_modes;
        self.may_call |= other.may_call;
    }
}

fn exec_change(inst: &Inst) -> ExecChange {
    let is_exec = |role| inst.operand(role) == Some(Operand::Regs(inst.isa().exec()));
    match inst.op() {
        Op::SAndSaveexecB32 | Op::SAndSaveexecB64 => ExecChange::Narrows,
        Op::SOrSaveexecB32 | Op::SOrSaveexecB64 => ExecChange::Widens,
        Op::SAndB32 | Op::SAndB64 | Op::SAndNot1B32 | Op::SAndNot1B64 if is_exec(Role::Src0) => ExecChange::Narrows,
        Op::SOrB32 | Op::SOrB64 if is_exec(Role::Src0) => ExecChange::Widens,
        op if op.comparison().is_some_and(|comparison| comparison.writes_exec) => ExecChange::Narrows,
        _ => ExecChange::Any,
    }
}

fn writes_mode(inst: &Inst) -> bool {
    match inst.op() {
        Op::SRoundMode | Op::SDenormMode => true,
        Op::SSetregB32 | Op::SSetregImm32B32 => {
            inst.hardware_field().is_some_and(|field| field.register == HardwareRegister::MODE)
        }
        _ => false,
    }
}
