//! Detects a wrong location that clang often gives the parameters of an optimised function.
//!
//! The `DBG_VALUE` that says in which register a parameter arrives is tied to the last instruction of the prologue. The
//! scheduler can move that instruction down, past one that overwrites the register. The location list then names a
//! register that no longer holds the parameter.

use gimli::Operation;
use wavetap_isa::Reg;

use super::location::dwarf_register;
use crate::source::flow::{Flow, Word};
use crate::source::{Bytes, Entry};

/// Which value of a vector register is the parameter, when its location list names that register.
pub(super) enum RegisterValue {
    /// The register's current value, as the list says.
    Current,
    /// The value that the register had on entry to the function.
    AtEntry,
    Unknown,
}

/// Decides which value of `reg` is the parameter at `pc`. `base` is the code object's load bias.
pub(super) fn register_value(parameter: &Entry, reg: Reg, flow: &Flow, base: u64, pc: u64) -> RegisterValue {
    let list =
        parameter.own_attribute(gimli::DW_AT_location).and_then(|it| parameter.unit().attr_locations(it).ok()?);
    let Some(mut list) = list else { return RegisterValue::Current };
    let mut before: Option<(u64, Vec<Reg>)> = None;
    while let Ok(Some(entry)) = list.next() {
        let range = entry.range.begin.wrapping_add(base)..entry.range.end.wrapping_add(base);
        let named = registers(parameter, entry.data);
        let holds_initial = |holder, pc| flow.facts_at(pc).is_some_and(|it| it.entered(holder) == Word::Initial(reg));
        if named.contains(&reg) && flow.may_end_prologue(range.start) && !holds_initial(reg, range.start) {
            // The parameter still has its entry value if its previous location held a copy of that value.
            let is_unchanged = before.is_some_and(|(last, copies)| copies.iter().any(|&it| holds_initial(it, last)));
            let is_initial = is_unchanged && range.contains(&pc) && !flow.writes(range.start..pc, reg);
            return match (pc < range.start, is_initial) {
                (true, _) => RegisterValue::Current,
                (_, true) => RegisterValue::AtEntry,
                _ => RegisterValue::Unknown,
            };
        }
        before = Some((range.start, named));
    }
    RegisterValue::Current
}

fn registers(variable: &Entry, expression: gimli::Expression<Bytes>) -> Vec<Reg> {
    let mut operations = expression.operations(variable.unit().encoding());
    let named = |operation| match operation {
        Operation::Register { register } | Operation::RegisterOffset { register, .. } => dwarf_register(register).ok(),
        _ => None,
    };
    std::iter::from_fn(|| operations.next().ok()?).filter_map(named).collect()
}
