//! Cuts a block into parts that a host can run one after another.
//!
//! A wave has more lanes than a host vector. So a part with varying nodes becomes a loop, which takes a few lanes at a
//! time through all of them and keeps their values in host registers. A new part starts wherever that would change the
//! result: where lanes depend on one another, or meet in memory.
//!
//! Each part is code of its own. It reads only registers and temporaries, so the interpreter can take it over.

mod homes;
mod stages;

use self::homes::Homes;
use self::stages::Stage;
use crate::ir::{Builder, Code, Id, Node, Op, Storage, Type, Value};

/// How a part is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PartKind {
    /// Once. It has only uniform nodes, and matrix products.
    Uniform,
    /// For each group of lanes, in order. It has at most one store, and its ballots go straight into temporaries.
    Lanes,
    /// By the interpreter.
    Interpreted,
}

pub(crate) struct Part {
    pub(crate) kind: PartKind,
    pub(crate) code: Code,
}

/// The host takes `width` lanes at a time, and has code for the nodes that are `native`. Gives nothing if the parts
/// would need more temporaries than there are.
pub(crate) fn partition(code: &Code, width: usize, is_native: impl Fn(&Node) -> bool) -> Option<Vec<Part>> {
    let stages = stages::assign(code, width, is_native);
    let homes = Homes::assign(code, &stages, width)?;
    let mut members: Vec<_> =
        code.iter().filter(|(id, node)| !is_leaf(node) || homes.temporary(*id).is_some()).map(|it| it.0).collect();
    members.sort_by_key(|id| stages[id.index()]);
    let parts = members.chunk_by(|a, b| stages[a.index()] == stages[b.index()]);
    Some(parts.map(|members| extract(code, members, stages[members[0].index()], &homes)).collect())
}

/// Whether the node costs nothing to repeat in each part that uses it.
fn is_leaf(node: &Node) -> bool {
    matches!(node.op, Op::Constant(_) | Op::LaneId | Op::LaneTable(_) | Op::Get(_))
}

/// Whether `user` reads lanes of `operand` that the host does not have in the same vector.
fn reads_across_vectors(user: &Node, operand: Id, width: usize) -> bool {
    matches!(user.op, Op::Shuffle { reach } if usize::from(reach) > width && user.operands[0] == operand)
}

fn extract(code: &Code, members: &[Id], stage: Stage, homes: &Homes) -> Part {
    let ir = Builder::new(code.lanes);
    let mut copies = foldhash::HashMap::<Id, Value>::default();
    // Inputs come first, since the part may overwrite the registers that they are in.
    for &member in members {
        let own = is_leaf(&code[member]).then_some(member);
        for id in code[member].operands.iter().copied().chain(own) {
            let node = &code[id];
            if copies.contains_key(&id) || !is_leaf(node) && members.binary_search(&id).is_ok() {
                continue;
            }
            let home = if members.binary_search(&id).is_ok() { None } else { homes.at(id, stage) };
            copies.insert(id, home.map_or_else(|| ir.copy(node, &[]), |home| restore(&ir, home, node)));
        }
    }
    let mut unsaved = Vec::new();
    for &id in members {
        let node = &code[id];
        if !matches!(node.op, Op::Dword(_)) {
            unsaved.drain(..).for_each(|(temporary, value)| save(temporary, value));
        }
        if !is_leaf(node) {
            let operands: Vec<_> = node.operands.iter().map(|operand| copies[operand]).collect();
            copies.insert(id, ir.copy(node, &operands));
        }
        unsaved.extend(homes.temporary(id).map(|temporary| (temporary, copies[&id])));
    }
    unsaved.into_iter().for_each(|(temporary, value)| save(temporary, value));
    Part { kind: stage.kind(), code: ir.finish().verified("partition") }
}

/// A varying value of 64 bits takes two temporaries.
fn save(temporary: Storage, value: Value) {
    let ir = value.builder();
    match (temporary, value.ty()) {
        (Storage::VectorTemporary(_), Type::Bool) => ir.put(temporary, value.to_dword()),
        (Storage::VectorTemporary(number), Type::B64) => {
            ir.put(temporary, value.low());
            ir.put(Storage::VectorTemporary(number + 1), value.high());
        }
        _ => ir.put(temporary, value),
    }
}

fn restore<'b>(ir: &'b Builder, home: Storage, node: &Node) -> Value<'b> {
    match (home, node.ty) {
        (Storage::VectorTemporary(_), Type::Bool) => ir.get(home, Type::B32).equals(1),
        (Storage::VectorTemporary(number), Type::B64) => {
            ir.get(home, Type::B32).pack(ir.get(Storage::VectorTemporary(number + 1), Type::B32))
        }
        _ => ir.get(home, node.ty),
    }
}
