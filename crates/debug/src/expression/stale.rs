//! Detects a wrong location that clang often gives the parameters of an optimised function.
//!
//! The note that a parameter arrives in a register is tied to the last instruction of the prologue. The scheduler can
//! move that instruction down, past one that has put something else in the register, and the note moves with it.

use gimli::Operation;
use wavetap_isa::Reg;

use super::location::register_numbered;
use crate::source::flow::{FrameAnalysis, Word};
use crate::source::{Bytes, Entry};

/// What a parameter's location list means when it names a vector register.
pub(super) enum Meaning {
    /// What it says.
    Register,
    /// What that register held when the function was called.
    Initial,
    Unknown,
}

/// `base` is what to add to the list's addresses.
pub(super) fn meaning(parameter: &Entry, reg: Reg, flow: &FrameAnalysis, base: u64, pc: u64) -> Meaning {
    let list = parameter.own(gimli::DW_AT_location).and_then(|it| parameter.unit().attr_locations(it).ok()?);
    let Some(mut list) = list else { return Meaning::Register };
    let mut before: Option<(u64, Vec<Reg>)> = None;
    while let Ok(Some(entry)) = list.next() {
        let range = entry.range.begin.wrapping_add(base)..entry.range.end.wrapping_add(base);
        let named = registers(parameter, entry.data);
        let holds_initial =
            |holder, pc| flow.state_at(pc).is_some_and(|it| it.in_active_lanes(holder) == Word::Initial(reg));
        if named.contains(&reg) && flow.may_end_prologue(range.start) && !holds_initial(reg, range.start) {
            // The parameter has not been assigned to if it was last seen in a copy of the register.
            let is_unchanged = before.is_some_and(|(last, copies)| copies.iter().any(|&it| holds_initial(it, last)));
            let is_initial = is_unchanged && range.contains(&pc) && !flow.writes(range.start..pc, reg);
            return match (pc < range.start, is_initial) {
                (true, _) => Meaning::Register,
                (_, true) => Meaning::Initial,
                _ => Meaning::Unknown,
            };
        }
        before = Some((range.start, named));
    }
    Meaning::Register
}

fn registers(variable: &Entry, expression: gimli::Expression<Bytes>) -> Vec<Reg> {
    let mut operations = expression.operations(variable.unit().encoding());
    let named = |operation| match operation {
        Operation::Register { register } | Operation::RegisterOffset { register, .. } => {
            register_numbered(register).ok()
        }
        _ => None,
    };
    std::iter::from_fn(|| operations.next().ok()?).filter_map(named).collect()
}
