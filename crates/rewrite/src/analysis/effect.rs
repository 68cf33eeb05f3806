//! What the analyses ask about an instruction.
//!
//! Nine in ten instructions of a library have occurred in it before, so each distinct one is decoded and examined once.

use wavetap_isa::hazard::Traits;
use wavetap_isa::{
    Class, Counters, DecodeError, Extension, Flow, Inst, Isa, Op, Operand, Reg, RegSet, Role, Space, Waits,
};

use super::FunctionId;
use crate::code::{HashMap, MODE};

/// Longer instructions are too rare to be looked for.
const KEY_WORDS: usize = 3;

/// How an instruction changes the set of active lanes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ExecChange {
    None,
    Narrows,
    Widens,
    Any,
}

#[derive(Clone, Debug)]
pub(crate) struct Effect {
    pub inst: Inst,
    pub reads: RegSet,
    pub writes: RegSet,
    pub waits: Waits,
    pub counters: Counters,
    pub exec: ExecChange,
    /// Whether it may read or write lanes that EXEC disables.
    pub crosses_lanes: bool,
    /// Whether it may touch other registers than those that it names.
    pub is_indexed: bool,
    /// Whether it is a call, or a jump that could be one.
    pub may_call: bool,
    /// Whether it passes control in a way that a copy cannot follow.
    pub is_immovable: bool,
    /// Whether it is a load, or a wait.
    pub concerns_loads: bool,
    pub traits: Traits,
    pub uses_lds: bool,
    /// Whether it may change how floats are computed.
    pub writes_mode: bool,
}

/// What the instructions of a function do between them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Digest {
    pub reads: RegSet,
    pub writes: RegSet,
    /// Whether any may touch other registers than those that it names.
    pub is_indexed: bool,
    /// Whether any can switch on one of the [`Modes`](super::Modes).
    pub sets_modes: bool,
    pub may_call: bool,
    pub is_immovable: bool,
    pub traits: Traits,
    pub uses_lds: bool,
    pub writes_mode: bool,
}

impl Digest {
    pub(super) fn add(&mut self, effect: &Effect) {
        let op = effect.inst.op();
        self.reads |= effect.reads;
        self.writes |= effect.writes;
        self.is_indexed |= effect.is_indexed || op == Op::SSetGprIdxOn;
        self.sets_modes |= matches!(op, Op::SSetGprIdxOn | Op::SSetvskip);
        self.may_call |= effect.may_call;
        self.is_immovable |= effect.is_immovable;
        self.traits |= &effect.traits;
        self.uses_lds |= effect.uses_lds;
        self.writes_mode |= effect.writes_mode;
    }
}

impl Effect {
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
            crosses_lanes: crosses_lanes(&inst),
            is_indexed: inst.indexes_registers(),
            may_call: matches!(inst.flow(), Flow::Call | Flow::IndirectCall | Flow::IndirectJump),
            is_immovable: inst.class() == Class::Branch
                && ["fork", "join", "s_rfe", "subvector"].iter().any(|part| inst.op().name().contains(part)),
            concerns_loads: !waits.is_empty() || !counters.is_empty() && !writes.is_empty(),
            traits: Traits::of(&inst),
            uses_lds: inst.class() == Class::Lds && inst.memory().is_some_and(|it| it.space == Space::Lds),
            writes_mode: writes_mode(&inst),
        }
    }

    pub fn writes_inactive_lanes(&self) -> bool {
        self.crosses_lanes && !self.writes.vectors().is_empty()
    }
}

fn exec_change(inst: &Inst) -> ExecChange {
    let is_exec = |role| inst.operand(role) == Some(Operand::Regs(inst.isa().exec()));
    match inst.op() {
        Op::SAndSaveexecB32 | Op::SAndSaveexecB64 => ExecChange::Narrows,
        Op::SOrSaveexecB32 | Op::SOrSaveexecB64 => ExecChange::Widens,
        Op::SAndB32 | Op::SAndB64 | Op::SAndNot1B32 | Op::SAndNot1B64 if is_exec(Role::Src0) => ExecChange::Narrows,
        Op::SOrB32 | Op::SOrB64 if is_exec(Role::Src0) => ExecChange::Widens,
        op if op.name().starts_with("v_cmpx") => ExecChange::Narrows,
        _ => ExecChange::Any,
    }
}

fn writes_mode(inst: &Inst) -> bool {
    match inst.op() {
        Op::SRoundMode | Op::SDenormMode => true,
        Op::SSetregB32 | Op::SSetregImm32B32 => {
            matches!(inst.operand(Role::Imm), Some(Operand::Imm(bits)) if bits & 0x3f == MODE)
        }
        _ => false,
    }
}

fn crosses_lanes(inst: &Inst) -> bool {
    let name = inst.op().name();
    matches!(inst.extension(), Some(Extension::Dpp16 | Extension::Dpp8))
        || matches!(inst.op(), Op::VReadlaneB32 | Op::VReadfirstlaneB32 | Op::VWritelaneB32)
        || match inst.class() {
            Class::Matrix => true,
            Class::VectorAlu => name.starts_with("v_permlane") || name.starts_with("v_interp"),
            Class::Lds | Class::VectorMemory => ["permute", "swizzle", "_tr"].iter().any(|part| name.contains(part)),
            _ => false,
        }
}

/// The distinct instructions of some functions of one object.
#[derive(Default)]
pub(super) struct Catalogue {
    pub effects: Vec<Effect>,
    numbers: HashMap<Key, u32>,
    /// For each effect, the last function that had it.
    users: Vec<Option<FunctionId>>,
}

/// An instruction's words, then its length and wave size.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key(u64, u64);

impl Key {
    fn new(isa: Isa, bytes: u128, words: usize) -> Self {
        let own = bytes & ((1 << (32 * words)) - 1);
        Self(own as u64, (own >> 64) as u64 | (words as u64 + u64::from(isa.wave_size().lanes())) << 32)
    }
}

impl Catalogue {
    /// The index in [`Catalogue::effects`] of the instruction that `bytes` start with.
    pub fn decode(&mut self, isa: Isa, bytes: &[u8]) -> Result<u32, DecodeError> {
        let window = bytes.first_chunk().map(|&window| u128::from_le_bytes(window));
        let find = |window| (1..=KEY_WORDS).find_map(|words| self.numbers.get(&Key::new(isa, window, words)));
        if let Some(&number) = window.and_then(find) {
            return Ok(number);
        }
        let (inst, number) = (isa.decode(bytes)?, self.effects.len() as u32);
        // No instruction is the start of another, except that a matrix multiplication can start with a load of scales.
        if let Some(window) = window.filter(|_| inst.words().len() <= KEY_WORDS && inst.class() != Class::Matrix) {
            self.numbers.insert(Key::new(isa, window, inst.words().len()), number);
        }
        self.effects.push(Effect::of(inst));
        self.users.push(None);
        Ok(number)
    }

    /// The effect with this number, unless `function` has just had it.
    pub fn first_use(&mut self, number: u32, function: FunctionId) -> Option<&Effect> {
        let is_first = self.users[number as usize].replace(function) != Some(function);
        is_first.then(|| &self.effects[number as usize])
    }
}
