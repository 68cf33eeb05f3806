//! Removes values that nothing uses, writes that nothing reads, and blends of lanes that nothing reads.

use super::liveness::Live;
use crate::ir::{Code, Id, Node, Op, Type};

/// `live` holds at the end of the code. Before a node that `can_stop` the wave, every register is live.
pub(crate) fn remove_dead_code(
    mut code: Code,
    mut live: Live,
    is_full: bool,
    can_stop: impl Fn(&Node) -> bool,
) -> Code {
    let mut is_needed = vec![false; code.nodes.len()];
    for index in (0..code.nodes.len()).rev() {
        if matches!(code.nodes[index].op, Op::Atomic(..)) && !is_needed[index] {
            code.nodes[index].ty = Type::Nothing;
        }
        is_needed[index] |= match &mut code.nodes[index].op {
            Op::Put { storage, keeps_inactive } => {
                *keeps_inactive = !is_full && live.needs_inactive_lanes_of(*storage);
                live.contains(*storage)
            }
            op => op.has_effect(),
        };
        let node = &code.nodes[index];
        if is_needed[index] {
            node.operands.iter().for_each(|operand| is_needed[operand.index()] = true);
            live.step_back(&code, node);
        }
        if can_stop(node) {
            live = Live::ALL;
        }
    }
    let mut new_ids = Vec::with_capacity(code.nodes.len());
    let mut nodes = Vec::new();
    for (node, is_needed) in code.nodes.into_iter().zip(is_needed) {
        new_ids.push(Id::new(nodes.len()));
        if is_needed {
            nodes.push(Node {
                operands: node.operands.iter().map(|operand| new_ids[operand.index()]).collect(),
                ..node
            });
        }
    }
    Code { nodes, ..code }.verified("remove_dead_code")
}
