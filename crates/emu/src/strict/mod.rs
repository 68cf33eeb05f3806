//! Strict mode: stops code that works only because the emulator finishes each instruction before the next.
//!
//! The rules on waits are `isa`'s. This module adds what only a running wave knows.

mod grant;
mod indexing;

use std::collections::HashSet;
use std::fmt;

use wavetap_isa::hazard::{Facts, FlatLanes, Hazard, Loads, Need, Pipeline};
use wavetap_isa::{Encoding, Inst, Operand, Reg, Regs, Role};
use wavetap_object::CodeObject;

use crate::code::Member;
use crate::device::Dispatch;
use crate::memory::{SHARED_APERTURE, Site, View};
use crate::wave::{Grant, Wave, lanes_of};
use grant::{Excess, RegisterUse};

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
    Grant(Excess),
}

impl Violation {
    /// The address of the earlier instruction that this one depends on, and that instruction.
    pub fn earlier(&self) -> Option<(u64, Inst)> {
        match &*self.0 {
            Cause::Hazard(hazard) => Some((hazard.address, hazard.earlier)),
            Cause::Grant(Excess::Released { by, .. }) => Some(*by),
            Cause::Grant(_) => None,
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Cause::Hazard(hazard) => hazard.fmt(f),
            Cause::Grant(excess) => excess.fmt(f),
        }
    }
}

/// Follows one wave.
pub(crate) struct Checker {
    registers: RegisterUse,
    /// Made at the first instruction, which tells the instruction set.
    waits: Option<(Loads, Pipeline)>,
    /// The addresses of the pairs of instructions whose hazard LLVM does not see.
    excused: HashSet<(u64, u64)>,
    predates_alu_waits: bool,
}

impl Checker {
    pub(crate) fn new(grant: &Grant, dispatch: &Dispatch) -> Self {
        Self {
            registers: RegisterUse::new(grant),
            waits: None,
            excused: HashSet::new(),
            predates_alu_waits: dispatch.predates_alu_waits,
        }
    }

    /// Checks the instruction that `wave` is about to execute.
    pub(crate) fn before(&mut self, wave: &Wave, memory: &mut View, member: &Member) -> Result<(), Violation> {
        let (pc, inst) = (member.pc, &member.inst);
        let beyond_grant = |excess| Violation(Box::new(Cause::Grant(excess)));
        let facts = if indexing::applies(wave, inst) {
            &Facts::new(&indexing::resolve(wave, inst).map_err(beyond_grant)?)
        } else {
            &**member.facts.get_or_init(|| Box::new(Facts::new(inst)))
        };
        self.registers.check(inst, facts.registers(), pc).map_err(beyond_grant)?;
        let (loads, pipeline) = self.waits.get_or_insert_with(|| (Loads::new(inst.isa()), Pipeline::new(inst.isa())));
        let unloaded = loads.issue_known(facts, pc, flat_lanes(wave, inst));
        let too_soon = pipeline.issue_known(facts, pc).filter(|hazard| !self.excuses(hazard, pc, memory));
        unloaded.or(too_soon).map_or(Ok(()), |hazard| Err(Violation(Box::new(Cause::Hazard(hazard)))))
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
