//! Inserts the nodes through which strict mode, watchpoints, the profiler and monitors see what code does.

use wavetap_isa::Direction;

use crate::ir::{AddressSpace, Builder, Code, Node, Op, Value};
use crate::state::Watch;

/// Adds an observation before each of the block's `instructions`, and before each access. Only the interpreter runs it.
pub(crate) fn observe(code: &Code, instructions: usize) -> Code {
    let mut unobserved = (0..instructions as u16).peekable();
    let observed = insert_before_each(code, |ir, node, operands| {
        // Instructions that do nothing here, such as waits, have no nodes of their own.
        while let Some(position) = unobserved.next_if(|&position| position <= node.instruction) {
            ir.set_instruction(position);
            ir.effect(Op::ObserveInstruction, &[]);
        }
        if let Some(access) = node.op.access() {
            ir.effect(Op::ObserveAccess(*access), &operands[..access.address_operands()]);
        }
    });
    observed.verified("observe")
}

/// Adds a call of the monitor before each access that it watches. Host code makes those calls too.
pub(crate) fn monitor_accesses(code: Code, watch: Watch) -> Code {
    if !watch.accesses && !watch.global_writes {
        return code;
    }
    let monitored = insert_before_each(&code, |ir, node, operands| {
        let Some(&access) = node.op.access() else { return };
        let is_local = matches!(access.space, AddressSpace::Lds | AddressSpace::Scratch);
        let is_watched = match watch.accesses {
            true => watch.undefined || access.space != AddressSpace::Scratch,
            false => !is_local && access.direction != Direction::Load,
        };
        if is_watched {
            let count = if access.direction == Direction::Store { operands.len() } else { access.address_operands() };
            ir.set_instruction(node.instruction);
            ir.effect(Op::MonitorAccess(access), &operands[..count]);
        }
    });
    monitored.verified("monitor_accesses")
}

fn insert_before_each(code: &Code, mut insert: impl for<'b> FnMut(&'b Builder, &Node, &[Value<'b>])) -> Code {
    let ir = Builder::new(code.lanes);
    let mut copies: Vec<Value> = Vec::with_capacity(code.nodes.len());
    for node in &code.nodes {
        let operands: Vec<_> = node.operands.iter().map(|operand| copies[operand.index()]).collect();
        insert(&ir, node, &operands);
        copies.push(ir.copy(node, &operands));
    }
    ir.finish()
}
