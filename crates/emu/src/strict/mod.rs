//! Strict mode: stops code that works only because the emulator finishes each instruction before the next.
//!
//! The rules on waits are `isa`'s. This module adds what only a running wave knows.

mod grant;
mod indexing;
mod lds;

use std::collections::HashSet;
use std::fmt;
use std::ops::Range;

use wavetap_isa::hazard::{Facts, FlatLanes, Hazard, Loads, Need, Pipeline};
use wavetap_isa::{Access, Direction, Encoding, Inst, Op, Operand, Reg, Regs, Role, Space};
use wavetap_object::CodeObject;

use crate::code::Member;
use crate::device::{Context, Dispatch};
use crate::memory::{SHARED_APERTURE, Site, View};
use crate::wave::{Grant, Wave, lanes_of};
use grant::{Excess, RegisterUse};
pub(crate) use lds::GroupLdsLoads;
use lds::WaveLdsLoads;

/// Whether the compiler that signed the object is older than the LLVM whose rules strict mode follows.
/// This is the value for [`Dispatch::predates_alu_waits`].
pub fn predates_alu_waits(object: &CodeObject) -> bool {
    let comment = object.elf().section_by_name(".comment");
    let text = String::from_utf8_lossy(comment.map_or(&[], |section| section.data));
    let versions = text.split("clang version ").skip(1).filter_map(|rest| rest.split('.').next()?.parse().ok());
    // Bitcode that was linked in, such as ROCm's device libraries, adds the name of an older compiler.
    versions.max().is_some_and(|major: u32| major < 22)
}

/// An instruction broke a rule that hardware relies on.
#[derive(Clone, Debug)]
pub struct Violation(Box<Cause>);

#[derive(Clone, Debug)]
enum Cause {
    Hazard(Hazard),
    /// This other wave came to the last barrier with a load into LDS under way.
    OtherWave(u32, Hazard),
    Grant(Excess),
}

impl Violation {
    /// The address of the earlier instruction that this one depends on, and that instruction.
    pub fn earlier(&self) -> Option<(u64, Inst)> {
        match &*self.0 {
            Cause::Hazard(hazard) | Cause::OtherWave(_, hazard) => Some((hazard.address, hazard.earlier)),
            Cause::Grant(Excess::Released { by, .. }) => Some(*by),
            Cause::Grant(_) => None,
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Cause::Hazard(hazard) => hazard.fmt(f),
            Cause::OtherWave(wave, hazard) => {
                let wait: Vec<_> = hazard.remedy().iter().map(Inst::to_string).collect();
                write!(f, "LDS is used while a load into it by wave {wave} may be under way")?;
                write!(f, " (that wave needs `{}` before the barrier)", wait.join("; "))
            }
            Cause::Grant(excess) => excess.fmt(f),
        }
    }
}

/// Follows one wave.
pub(crate) struct Checker {
    registers: RegisterUse,
    /// Made at the first instruction, which tells the instruction set.
    waits: Option<(Loads, Pipeline)>,
    lds_loads: WaveLdsLoads,
    /// The addresses of the pairs of instructions whose hazard LLVM does not see.
    excused: HashSet<(u64, u64)>,
    predates_alu_waits: bool,
}

impl Checker {
    pub(crate) fn new(grant: &Grant, dispatch: &Dispatch) -> Self {
        Self {
            registers: RegisterUse::new(grant),
            waits: None,
            lds_loads: WaveLdsLoads::default(),
            excused: HashSet::new(),
            predates_alu_waits: dispatch.predates_alu_waits,
        }
    }

    /// Checks the instruction that `wave` is about to execute.
    pub(crate) fn before(&mut self, wave: &Wave, context: &mut Context, member: &Member) -> Result<(), Violation> {
        let (pc, inst) = (member.pc, &member.inst);
        let beyond_grant = |excess| Violation(Box::new(Cause::Grant(excess)));
        let facts = if indexing::applies(wave, inst) {
            &Facts::new(&indexing::resolve(wave, inst).map_err(beyond_grant)?)
        } else {
            &**member.facts.get_or_init(|| Box::new(Facts::new(inst)))
        };
        self.registers.check(inst, facts.registers(), pc).map_err(beyond_grant)?;
        let (loads, pipeline) = self.waits.get_or_insert_with(|| (Loads::new(inst.isa()), Pipeline::new(inst.isa())));
        if self.lds_loads.has_any() && (inst.op() == Op::SBarrier || inst.memory().is_some()) {
            self.lds_loads.update(loads);
            match inst.memory() {
                None => context.lds_loads.arrive(wave, &self.lds_loads),
                Some(access) if could_set_flag(access) => context.lds_loads.signal(wave, &self.lds_loads),
                Some(_) => {}
            }
        }
        let unloaded = loads.issue_with_facts(facts, pc, flat_lanes(wave, inst));
        let too_soon = pipeline.issue_with_facts(facts, pc).filter(|hazard| !self.excuses(hazard, pc, context.memory));
        unloaded.or(too_soon).map_or(Ok(()), |hazard| Err(Violation(Box::new(Cause::Hazard(hazard)))))
    }

    /// Checks the bytes of LDS that each lane of the last instruction reaches. An error names the lane.
    pub(crate) fn use_lds(
        &mut self,
        wave: &Wave,
        group: &GroupLdsLoads,
        access: Access,
        mut lanes: impl Iterator<Item = (usize, Range<u32>)>,
    ) -> Result<(), (usize, Violation)> {
        if access.to_lds {
            self.lds_loads.add(lanes.map(|(_, bytes)| bytes));
            return Ok(());
        } else if !self.lds_loads.has_any() && group.is_empty() {
            return Ok(());
        }
        lanes.try_for_each(|(lane, bytes)| {
            let other = || group.conflict(wave, &bytes).map(|(wave, hazard)| Cause::OtherWave(wave, hazard));
            let cause = self.lds_loads.conflict(&bytes).map(Cause::Hazard).or_else(other);
            cause.map_or(Ok(()), |cause| Err((lane, Violation(Box::new(cause)))))
        })
    }

    #[cold]
    fn excuses(&mut self, hazard: &Hazard, pc: u64, memory: &mut View) -> bool {
        if matches!(hazard.need, Need::AluWait { .. }) {
            return self.predates_alu_waits;
        }
        let (pair, code) = ((hazard.address, pc), memory.window(Site::at(pc), pc));
        let decode = |address| {
            let mut buffer = [0; 12];
            let bytes = &mut buffer[..code.remaining(address).min(12) as usize];
            code.read_into(address, bytes)?;
            hazard.earlier.isa().decode(bytes).ok()
        };
        self.excused.contains(&pair) || hazard.is_hidden_from_llvm(pc, decode) && self.excused.insert(pair)
    }
}

/// Whether another wave of the workgroup could be polling for this access. Plain stores to memory are taken for results.
fn could_set_flag(access: Access) -> bool {
    access.direction == Direction::Atomic
        || access.direction == Direction::Store && matches!(access.space, Space::Lds | Space::Flat)
}

fn flat_lanes(wave: &Wave, inst: &Inst) -> FlatLanes {
    if inst.encoding() == Encoding::Flat
        && let Some(Operand::Regs(Regs { first: Reg::Vgpr(low), count: 2 })) = inst.operand(Role::Addr)
    {
        let high = wave.vgpr(low.saturating_add(1));
        if lanes_of(wave.exec()).all(|lane| u64::from(high[lane]) != SHARED_APERTURE >> 32) {
            return FlatLanes::Memory;
        }
    }
    FlatLanes::Any
}
