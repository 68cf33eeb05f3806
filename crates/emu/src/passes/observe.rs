//! Inserts the nodes through which strict mode, watchpoints and the profiler see what code does.

use crate::ir::{Builder, Code, Op, Value};

/// Adds an observation before each of the block's `instructions`, and before each access.
pub(crate) fn observe(code: &Code, instructions: usize) -> Code {
    let ir = Builder::new(code.lanes);
    let mut copies: Vec<Value> = Vec::with_capacity(code.nodes.len());
    let mut unobserved = (0..instructions as u16).peekable();
    for node in &code.nodes {
        // Instructions that do nothing here, such as waits, have no nodes of their own.
        while let Some(position) = unobserved.next_if(|&position| position <= node.instruction) {
            ir.set_instruction(position);
            ir.effect(Op::ObserveInstruction, &[]);
        }
        let operands: Vec<_> = node.operands.iter().map(|operand| copies[operand.index()]).collect();
        if let Some(access) = node.op.access() {
            ir.effect(Op::ObserveAccess(*access), &operands[..access.address_operands()]);
        }
        copies.push(ir.copy(node, &operands));
    }
    ir.finish().verified("observe")
}
