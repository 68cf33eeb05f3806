//! The rules that depend only on the instructions that a wave has issued.

use wavetap_isa::Isa;
use wavetap_isa::hazard::{Facts, FlatLanes, Hazard, Loads, Need, Pipeline};
use wavetap_object::CodeObject;

use super::grant::RegisterUse;
use crate::fault::Violation;
use crate::lift::decode;
use crate::state::{Grant, View};

/// Rules of strict mode that a kernel's compiler did not know, and that its user therefore cannot be held to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Quirks {
    /// The code has none of gfx12's `s_wait_alu` instructions.
    pub omits_alu_waits: bool,
}

impl Quirks {
    /// The quirks of the compiler that built `object`.
    pub fn of(object: &CodeObject<'_>) -> Self {
        /// The first clang that emits gfx12's `s_wait_alu` wherever strict mode asks for it.
        const FIRST_CLANG_WITH_ALU_WAITS: u32 = 22;
        Self { omits_alu_waits: object.clang_version().is_some_and(|major| major < FIRST_CLANG_WITH_ALU_WAITS) }
    }
}

/// What the rules remember of a wave's past.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Rules {
    registers: RegisterUse,
    loads: Loads,
    pipeline: Pipeline,
    quirks: Quirks,
}

impl Rules {
    /// For a wave that has just started.
    pub(super) fn new(isa: Isa, grant: &Grant, quirks: Quirks) -> Self {
        Self { registers: RegisterUse::new(grant), loads: Loads::new(isa), pipeline: Pipeline::new(isa), quirks }
    }

    pub(super) fn loads(&self) -> &Loads {
        &self.loads
    }

    /// Checks the instruction that comes next.
    pub(super) fn check(
        &mut self,
        facts: &Facts,
        pc: u64,
        lanes: FlatLanes,
        memory: &mut View,
    ) -> Result<(), Violation> {
        let is_granted = self.registers.check(facts.inst(), facts.registers(), pc);
        let unloaded = self.loads.issue_with_facts(facts, pc, lanes);
        let too_soon = self.pipeline.issue_with_facts(facts, pc).filter(|hazard| !self.excuses(hazard, pc, memory));
        is_granted.and(unloaded.or(too_soon).map_or(Ok(()), |hazard| Err(hazard.into())))
    }

    #[cold]
    fn excuses(&self, hazard: &Hazard, pc: u64, memory: &mut View) -> bool {
        if matches!(hazard.need, Need::AluWait { .. }) {
            return self.quirks.omits_alu_waits;
        }
        let memory = std::cell::RefCell::new(memory);
        hazard.is_hidden_from_llvm(pc, |address| decode(&mut memory.borrow_mut(), hazard.earlier.isa(), address).ok())
    }
}
