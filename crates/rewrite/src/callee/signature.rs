//! What arguments a probe takes, as far as its name or its code tells.

use wavetap_analysis::{Function, dataflow};
use wavetap_isa::{Direction, Flow, Property, Reg, RegSet, Role, Space};

use crate::registers::vgprs;

/// The convention passes arguments in this many VGPRs, and the rest on the stack.
pub(crate) const ARGUMENT_REGISTERS: u8 = 31;

/// Splits a demangled name into what comes before its parameter list, and that list.
fn split(demangled: &str) -> Option<(&str, &str)> {
    let inner = demangled.strip_suffix(')')?;
    let (name, parameters) = inner.rsplit_once('(')?;
    (!parameters.contains(')')).then_some((name, parameters))
}

/// Whether a user would call the function `name`.
pub(super) fn is_named(demangled: &str, name: &str) -> bool {
    let plain = split(demangled).map_or(demangled, |(plain, _)| plain);
    // A template's name starts with its result type.
    demangled == name || plain == name || plain.strip_suffix(name).is_some_and(|rest| rest.ends_with(' '))
}

/// The registers that each parameter takes, if the name is C++ and has only numbers and pointers.
pub(super) fn parameters(demangled: &str) -> Option<Vec<u8>> {
    let (name, list) = split(demangled)?;
    // A member function also takes `this`, and its name cannot be told from that of a function in a namespace.
    if name.contains("::") || list.contains('<') {
        return None;
    }
    let registers = |parameter: &str| match parameter.trim_start_matches("unsigned ").trim_start_matches("signed ") {
        pointer if pointer.contains(" AS") => None,
        pointer if pointer.ends_with(['*', '&']) => Some(2),
        "bool" | "char" | "short" | "int" | "float" | "_Float16" | "half" => Some(1),
        "long" | "long long" | "double" => Some(2),
        _ => None,
    };
    list.split(", ").filter(|parameter| !parameter.is_empty()).map(registers).collect()
}

/// One more than the highest argument register that the code computes with before anything can have written it.
///
/// Compilers leave the upper registers of an operand undefined where they do not matter, and save registers without
/// knowing what they hold, so neither counts.
pub(super) fn registers_read(function: &Function) -> u8 {
    let (arguments, mut read) = (vgprs(0..ARGUMENT_REGISTERS.into()), RegSet::EMPTY);
    let written_by = |inst: &wavetap_isa::Inst| match inst.flow() {
        Flow::Call | Flow::IndirectCall => arguments,
        _ => inst.writes(),
    };
    let instructions = function.instructions();
    let starts = dataflow::forward(
        function,
        RegSet::EMPTY,
        |block, written| {
            instructions[function.blocks()[block].instructions.clone()]
                .iter()
                .for_each(|it| *written |= written_by(&it.inst))
        },
        |known, other| std::mem::replace(known, *known | *other) != *known,
    );
    for (block, written) in function.blocks().iter().zip(starts) {
        let mut written = written.unwrap_or(arguments);
        for inst in instructions[block.instructions.clone()].iter().map(|it| &it.inst) {
            let may_save = inst.memory().is_some_and(|access| {
                access.direction == Direction::Store && matches!(access.space, Space::Scratch | Space::Buffer)
            });
            // These can copy or pack a register whose value is never used.
            let is_plain =
                ![Property::Move, Property::Packed, Property::PackedConversion].iter().any(|&it| inst.op().is(it));
            for (role, operand) in inst.operands().filter(|it| it.0 != Role::Dst && is_plain && !may_save) {
                let regs = operand.regs().filter(|regs| regs.count == 1 || role == Role::Addr || role == Role::Data);
                read |= regs.into_iter().collect::<RegSet>() - written;
            }
            written |= written_by(inst);
        }
    }
    (read & arguments).iter().last().map_or(0, |last| (last.index() - Reg::Vgpr(0).index()) as u8 + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_follow_from_plain_types_only() {
        assert_eq!(parameters("f(unsigned int, void const*, double, signed char)"), Some(vec![1, 2, 2, 1]));
        assert_eq!(parameters("f()"), Some(vec![]));
        for unknown in ["f", "f(Pair)", "Counter::add(int)", "f(int AS3*)", "f(void (*)(int))"] {
            assert_eq!(parameters(unknown), None, "{unknown}");
        }
    }
}
