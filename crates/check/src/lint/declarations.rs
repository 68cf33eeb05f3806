//! Compares a kernel's code with the registers and the scratch that its descriptor and its metadata declare.

use std::collections::HashSet;

use wavetap_analysis::{Function, Program};
use wavetap_emu::RegisterUse;
use wavetap_isa::{Reg, Regs, Space};
use wavetap_object::text::counted;
use wavetap_object::{Field, Kernel};

use super::Problem;

pub(super) fn check(program: &Program, root: &Function, kernel: &Kernel<'_>) -> Vec<Problem> {
    let functions = surely_called(program, root);
    let mut registers = RegisterUse::of_kernel(&kernel.descriptor);
    let beyond_descriptor = functions.iter().find_map(|function| first_excess(function, &mut registers));
    let mut problems = Vec::from_iter(beyond_descriptor.or_else(|| beyond_metadata(&functions, kernel)));
    problems.extend(use_after_release(root, kernel));
    problems.extend(functions.iter().find_map(|function| undeclared_scratch(function, kernel)));
    problems
}

/// The kernel, and the functions that it calls by name. A call through a pointer may never lead to a given function.
fn surely_called<'a>(program: &'a Program, root: &'a Function) -> Vec<&'a Function> {
    let (mut functions, mut seen, mut next) = (vec![root], HashSet::new(), 0);
    while let Some(function) = functions.get(next).copied() {
        let callees = function.calls().iter().filter_map(|call| call.callee);
        functions.extend(callees.filter(|&id| seen.insert(id)).map(|id| program.function(id)));
        next += 1;
    }
    functions
}

fn first_excess(function: &Function, registers: &mut RegisterUse) -> Option<Problem> {
    // Nearly every function passes as a whole, and then no instruction needs a look.
    let (mut whole, mut reads) = (registers.clone(), function.summary().reads);
    // Every flat access counts as reading it, even in a kernel that has none.
    reads.remove(Regs::FLAT_SCRATCH);
    if whole.check_registers(reads | function.summary().writes).is_ok() {
        *registers = whole;
        return None;
    }
    function.effects().enumerate().find_map(|(index, effect)| {
        let excess = registers.check_allocation(&effect.inst, effect.reads | effect.writes).err()?;
        Some(Problem::from(excess).at(function, index))
    })
}

/// The runtime and tools compute the occupancy from the metadata's counts.
fn beyond_metadata(functions: &[&Function], kernel: &Kernel<'_>) -> Option<Problem> {
    let metadata = &kernel.metadata;
    let contradiction = |register: Reg| {
        let (number, count, kind) = match register {
            Reg::Vgpr(number) => (number, metadata.vgprs?, "VGPR"),
            Reg::Agpr(number) => (number, metadata.agprs?, "AGPR"),
            Reg::Sgpr(number) => (number, metadata.sgprs?, "SGPR"),
            _ => return None,
        };
        (u32::from(number) >= count)
            .then(|| format!("the metadata says {}, but the code uses {register}", counted(count as usize, kind)))
    };
    functions.iter().find_map(|function| {
        let used = function.summary().reads | function.summary().writes;
        let (register, message) = used.iter().filter_map(|it| Some((it, contradiction(it)?))).last()?;
        let index = function.effects().position(|effect| (effect.reads | effect.writes).contains(register))?;
        Some(Problem::of_metadata(message).at(function, index))
    })
}

fn use_after_release(function: &Function, kernel: &Kernel<'_>) -> Option<Problem> {
    let (instructions, blocks) = (function.instructions(), function.blocks());
    let mut seen = HashSet::new();
    (0..instructions.len()).filter(|&index| RegisterUse::is_release(&instructions[index].inst)).find_map(|release| {
        let (mut registers, mut pending) = (RegisterUse::of_kernel(&kernel.descriptor), vec![release]);
        while let Some(start) = pending.pop() {
            let block = &blocks[function.block_of(start)];
            for (index, instruction) in (start..).zip(&instructions[start..block.instructions.end]) {
                let (effect, address) = (function.effect(index), instruction.address);
                if let Err(violation) = registers.check(&effect.inst, (effect.reads | effect.writes).vectors(), address)
                {
                    return Some(Problem::from(violation).at(function, index));
                }
            }
            pending.extend(
                block.successors().filter(|&next| seen.insert(next)).map(|next| blocks[next].instructions.start),
            );
        }
        None
    })
}

fn undeclared_scratch(function: &Function, kernel: &Kernel<'_>) -> Option<Problem> {
    let has_size = kernel.descriptor.scratch_size() > 0 || kernel.uses_dynamic_stack();
    let lack = match (has_size, kernel.descriptor.is_set(Field::EnablePrivateSegment)) {
        (true, true) => return None,
        (false, _) => "the kernel declares none",
        (true, false) => "the descriptor does not enable the private segment",
    };
    let uses_scratch = |inst: &wavetap_isa::Inst| inst.memory().is_some_and(|access| access.space == Space::Scratch);
    let index = function.effects().position(|effect| !effect.counters.is_empty() && uses_scratch(&effect.inst))?;
    Some(Problem::of_metadata(format!("the code uses scratch, but {lack}")).at(function, index))
}
