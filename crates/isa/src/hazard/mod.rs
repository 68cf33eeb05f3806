//! Dependencies between instructions that the hardware leaves to the program.
//!
//! A [`Pipeline`] knows the wait states that must separate two instructions, and [`Loads`] knows which registers
//! a load has yet to fill. Both follow one path through the code, an instruction at a time, and
//! can join the states of paths that meet. A [`Padder`] supplies
//! what inserted code needs.

mod alu_counters;
mod errata;
mod facts;
mod kind;
mod llvm_misses;
mod loads;
mod padder;
mod pipeline;
mod rules;
mod scalar_pairs;
#[cfg(test)]
mod tests;
mod traits;

use std::fmt;

pub use errata::{faulty_branch_offset, vccz_update, waits_for_all};
pub use facts::Facts;
pub use loads::{FlatLanes, Loads};
pub use padder::Padder;
pub use pipeline::{Pipeline, rule_names};
pub use traits::Traits;

use crate::{Counter, Inst, Isa, Op, Operand, Reg, RegSet, Regs, Role, Waits};

/// The most wait states that one `s_nop` gives on every chip.
const LONGEST_NOP: u8 = 8;
/// The VGPR that is moved onto itself where a rule asks for a real vector ALU instruction. Every wave has `v0`.
const SPARE_VGPR: Regs = Regs::new(Reg::Vgpr(0), 1);

/// An instruction came too soon after an earlier one.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Hazard {
    /// The earlier instruction.
    pub earlier: Inst,
    /// The address that was given with it.
    pub address: u64,
    /// What is missing between the two.
    pub need: Need,
    /// Whether the rule is too new for today's compilers to obey, so that breaking it deserves only a warning.
    pub is_advisory: bool,
}

/// Whether the rules for this instruction set are known. Those of gfx1250 are not.
pub fn has_rules(isa: Isa) -> bool {
    !isa.chip().is_gfx125x()
}

/// What must stand between two instructions. A `rule` says in a few words what they do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Need {
    /// `required` wait states, of which `present` are there. Any instruction is one, and `s_nop N` is N + 1.
    WaitStates { rule: &'static str, required: u8, present: u8 },
    /// Any vector ALU instruction.
    VectorInstruction { rule: &'static str },
    /// A vector ALU instruction other than `v_nop`, which is discarded before it reaches the ALU.
    VectorWork { rule: &'static str },
    /// An `s_wait_alu` with this mask, before `register` is read.
    AluWait { register: Reg, mask: u16 },
    /// A wait until `counter` is at most `count`, before `register` is used.
    Load { register: Reg, counter: Counter, count: u8 },
    /// The same wait, before any wave uses the bytes of LDS that a load writes.
    LoadIntoLds { counter: Counter, count: u8 },
}

impl Hazard {
    fn new(earlier: Inst, address: u64, need: Need) -> Self {
        Self { earlier, address, need, is_advisory: false }
    }

    /// Whether it concerns bytes of LDS, and not a register.
    pub fn is_about_lds(&self) -> bool {
        matches!(self.need, Need::LoadIntoLds { .. })
    }

    /// The instructions that remove the hazard when they go just before the later instruction.
    pub fn remedy(&self) -> Vec<Inst> {
        let isa = self.earlier.isa();
        match self.need {
            Need::WaitStates { required, present, .. } => nops(isa, required - present),
            Need::VectorInstruction { .. } => vec![without_operands(isa, Op::VNop)],
            Need::VectorWork { .. } => vec![errata::self_move(isa, SPARE_VGPR)],
            Need::AluWait { mask, .. } => vec![alu_wait(isa, mask)],
            Need::Load { counter, count, .. } | Need::LoadIntoLds { counter, count } => {
                isa.wait(Waits::default().with(counter, count))
            }
        }
    }
}

/// Says what is wrong with the later instruction and how to fix it. The caller names the two instructions.
impl fmt::Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.need {
            Need::WaitStates { rule, required: 1, .. } => write!(f, "{rule} with no wait state between them"),
            Need::WaitStates { rule, required, present } => {
                write!(f, "{rule} after {present} of {required} wait states")
            }
            Need::VectorInstruction { rule } => write!(f, "{rule} with no VALU instruction between them"),
            Need::VectorWork { rule } => write!(f, "{rule} with no VALU instruction other than v_nop between them"),
            Need::LoadIntoLds { .. } => write!(f, "LDS is used while a load into it may be under way"),
            Need::AluWait { register, .. } => write!(f, "{register} is read while its write may be under way"),
            Need::Load { register, .. } => write!(f, "{register} is used while its load may be under way"),
        }?;
        let remedy: Vec<_> = self.remedy().iter().map(Inst::to_string).collect();
        write!(f, " (it needs `{}` first)", remedy.join("; "))
    }
}

fn without_operands(isa: Isa, op: Op) -> Inst {
    isa.build(op).finish().expect("the rule's chips have this operation")
}

fn with_immediate(isa: Isa, op: Op, value: u16) -> Inst {
    isa.build(op).operand(Role::Imm, Operand::Imm(value.into())).finish().expect("the rule's chips have this operation")
}

fn alu_wait(isa: Isa, mask: u16) -> Inst {
    with_immediate(isa, Op::SWaitcntDepctr, mask)
}

fn nops(isa: Isa, wait_states: u8) -> Vec<Inst> {
    let lengths = (0..wait_states).step_by(LONGEST_NOP.into()).map(|done| (wait_states - done).min(LONGEST_NOP));
    lengths.map(|length| with_immediate(isa, Op::SNop, u16::from(length) - 1)).collect()
}

/// The registers of one operand; none if it is missing or a constant.
fn registers(inst: &Inst, role: Role) -> RegSet {
    inst.operand(role).and_then(Operand::regs).into_iter().collect()
}

fn immediate(inst: &Inst) -> u32 {
    match inst.operand(Role::Imm) {
        Some(Operand::Imm(value)) => value,
        _ => 0,
    }
}
