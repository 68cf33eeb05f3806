//! Counts the lanes that store to memory, in the variable `stores`.
//!
//! It reads a code object from standard input and prints the new one, as `--rewriter` asks.

use std::io::{self, Read, Write};

use wavetap_isa::{Direction, Generation, Modifier, Op, Operand, Role};
use wavetap_object::CodeObject;
use wavetap_rewrite::{Rewriter, When};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    let object = CodeObject::parse(&bytes)?;
    // gfx12 keeps an atomic within its compute unit unless it has the device's scope.
    let scope = if object.chip().generation() >= Generation::Gfx12 { 2 } else { 0 };

    let mut rewriter = Rewriter::new(&object, |_| true)?;
    let stores = rewriter.add_data("stores", 4)?;
    let rewritten = rewriter.rewrite(|site| {
        if site.instruction().inst.memory().is_none_or(|access| access.direction != Direction::Store) {
            return Ok(());
        }
        site.insert(When::Before, |code| {
            let (base, zero, one) = (code.address_of(stores, 0)?, code.vgprs(1)?, code.vgprs(1)?);
            code.op(Op::VMovB32, zero, &[Operand::Int(0)])?;
            code.op(Op::VMovB32, one, &[Operand::Int(1)])?;
            let add = code.isa().build(Op::GlobalAtomicAddU32).modifier(Modifier::Scope, scope);
            code.build(add.operand(Role::Base, base).operand(Role::Addr, zero).operand(Role::Data, one))
        })
    })?;
    rewritten.refusals().iter().for_each(|refusal| eprintln!("{refusal}"));

    let mut out = io::stdout();
    out.write_all(&rewritten.finish()?)?;
    Ok(out.flush()?)
}
