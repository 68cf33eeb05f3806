//! Lets a merged probe use the variables of a copy that is loaded already.
//!
//! Compiled code finds a variable at a fixed distance from itself, by `s_getpc_b64` and two additions. Here the first
//! becomes a zero and the additions supply the whole address, which keeps every instruction's size.

use wavetap_analysis::{Function, Instruction, Program};
use wavetap_isa::{Inst, Op, Operand, Role};
use wavetap_object::CodeObject;
use wavetap_object::elf::SymbolKind;

use crate::error::{Error, Result};
use crate::registers::nth;

/// The bytes of `object`, changed to reach its data as if it had been loaded with `bias`.
pub(super) fn redirect(object: &CodeObject<'_>, bias: u64) -> Result<Vec<u8>> {
    // A call through the global offset table stays within the merged code.
    let symbols = object.dynamic_symbols()?;
    let mut relocations = object.dynamic_relocations()?;
    relocations.retain(|it| symbols.get(it.symbol).is_some_and(|symbol| symbol.kind == SymbolKind::FUNC));
    let is_data = |address: u64| {
        let mut sections = object.sections().iter().filter(|section| section.is_allocated());
        let section = sections.find(|it| address.wrapping_sub(it.address) < it.size);
        section.is_none_or(|it| {
            !it.is_executable() && (it.name != ".got" || relocations.iter().all(|it| it.offset != address))
        })
    };

    let mut bytes = object.bytes().to_vec();
    for function in Program::new(object)?.functions().iter().filter(|function| !function.is_kernel()) {
        let section = &object.sections()[function.section()];
        for (index, last) in function.instructions().iter().enumerate().filter(|it| it.1.inst.op() == Op::SAddcU32) {
            let Some(target) = function.reference(index).filter(|&target| is_data(target)) else { continue };
            let unusual = || {
                Error::Unsupported(format!(
                    "the probe computes an address in an unusual way, at {last}; use --link external"
                ))
            };
            for (address, inst) in absolute(function, index, bias.wrapping_add(target)).ok_or_else(unusual)? {
                let place = bytes.iter_mut().skip((address - section.address + section.offset) as usize);
                place.zip(inst.bytes()).for_each(|(old, new)| *old = new);
            }
        }
    }
    Ok(bytes)
}

/// Replacements for `s_getpc_b64` and the two additions that end at index `last`, which then compute `address`.
fn absolute(function: &Function, last: usize, address: u64) -> Option<[(u64, Inst); 3]> {
    let instructions = function.instructions();
    let result = |instruction: &Instruction| instruction.inst.operand(Role::Dst)?.regs();
    // gfx12 puts a sign extension and waits in between.
    let before = |op| instructions[last.saturating_sub(6)..last].iter().rev().find(|it| it.inst.op() == op);
    let (pc, low, high) = (before(Op::SGetpcB64)?, before(Op::SAddU32)?, &instructions[last]);
    let pair = result(pc)?;
    let add = |old: &Instruction, half: u8| {
        let (reg, value) = (Operand::from(nth(pair, half)), Operand::Literal((address >> (32 * half)) as u32));
        let new = old.inst.rebuild().operand(Role::Src1, value).finish().ok()?;
        let is_in_place = [Role::Dst, Role::Src0].into_iter().all(|role| old.inst.operand(role) == Some(reg));
        (is_in_place && new.size() == old.inst.size()).then_some((old.address, new))
    };
    let zero = function.isa().build(Op::SMovB64).operand(Role::Dst, pair).operand(Role::Src0, Operand::Int(0));
    Some([(pc.address, zero.finish().ok()?), add(low, 0)?, add(high, 1)?])
}
