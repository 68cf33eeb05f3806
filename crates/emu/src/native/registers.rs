//! Gives the values of a graph host registers, and tells a machine what to do with those.

use std::cmp::Reverse;

use super::graph::{Id, Node, Opcode, Place};
use crate::wave::TEMPORARIES;

/// The number of a register among those that a machine has for values.
pub(super) type Register = usize;

/// Emits code for one kind of host register. It gives nothing for an operation or place that is not of its kind.
pub(super) trait Machine {
    /// The first ones are preferred.
    const REGISTERS: usize;

    /// Gets the value of a node that has no operands.
    fn load(&mut self, result: Register, node: Node) -> Option<()>;
    fn store(&mut self, place: Place, source: Register) -> Option<()>;
    /// Keeps a value in one of the wave's temporary rows.
    fn spill(&mut self, temporary: usize, source: Register);
    fn reload(&mut self, result: Register, temporary: usize);
    /// `result` can be any of the sources, except for an operation that [accumulates](Opcode::accumulates).
    fn apply(&mut self, opcode: Opcode, result: Register, sources: [Register; 3]) -> Option<()>;

    /// Whether a constant second operand needs no register.
    fn takes_constant(_: Opcode) -> bool {
        false
    }

    fn apply_constant(&mut self, _: Opcode, _result: Register, _source: Register, _bits: u32) -> Option<()> {
        None
    }
}

/// Emits the nodes in order. Gives nothing if they need more values at once than there is room for.
pub(super) fn emit<M: Machine>(nodes: &[Option<Node>], machine: &mut M) -> Option<()> {
    let mut users = vec![Vec::new(); nodes.len()];
    for (user, node) in nodes.iter().enumerate().rev() {
        node.iter().flat_map(Node::operands).for_each(|&operand| users[operand].push(user));
    }
    let (registers, spilled) = (vec![None; M::REGISTERS], [None; TEMPORARIES as usize]);
    let mut allocator = Allocator { machine, nodes, users, registers, spilled, overwritten: Vec::new() };
    nodes.iter().enumerate().try_for_each(|(id, node)| node.map_or(Some(()), |node| allocator.emit(id, node)))
}

struct Allocator<'a, M> {
    machine: &'a mut M,
    nodes: &'a [Option<Node>],
    /// For each node, the users that are still to come, the next one last.
    users: Vec<Vec<Id>>,
    registers: Vec<Option<Id>>,
    /// What the wave's temporary rows hold.
    spilled: [Option<Id>; TEMPORARIES as usize],
    overwritten: Vec<Place>,
}

impl<M: Machine> Allocator<'_, M> {
    fn emit(&mut self, id: Id, node: Node) -> Option<()> {
        match node {
            // These are fetched whenever they are needed.
            Node::Constant(_) | Node::Uniform(_) | Node::Load(_) => Some(()),
            Node::Apply(opcode, operands) => self.apply(id, opcode, operands),
            Node::Store(place, value) => {
                let register = self.fetch(value, &[])?;
                self.retire(&[value]);
                let old = self.nodes.iter().position(|&node| node == Some(Node::Load(place)));
                if let Some(old) = old.filter(|&old| !self.users[old].is_empty()) {
                    self.fetch(old, &[value])?;
                }
                self.overwritten.push(place);
                self.machine.store(place, register)
            }
        }
    }

    fn apply(&mut self, id: Id, opcode: Opcode, operands: [Id; 3]) -> Option<()> {
        if let Some(Node::Constant(bits)) = self.nodes[operands[1]].filter(|_| M::takes_constant(opcode)) {
            let source = self.fetch(operands[0], &[])?;
            self.retire(&operands);
            let result = self.reuse(source, id, &[])?;
            return self.machine.apply_constant(opcode, result, source, bits);
        }
        let [a, b, c] = operands.map(|operand| self.fetch(operand, &operands));
        let sources = [a?, b?, c?];
        self.retire(&operands);
        let result = match opcode.accumulates() {
            true => self.reuse(sources[2], id, &operands)?,
            false => self.reuse(sources[0], id, &[])?,
        };
        self.machine.apply(opcode, result, sources)
    }

    fn retire(&mut self, operands: &[Id]) {
        operands.iter().for_each(|&operand| _ = self.users[operand].pop());
    }

    /// The register with a value, into which it is loaded if need be. The values in `keep` stay in theirs.
    fn fetch(&mut self, id: Id, keep: &[Id]) -> Option<Register> {
        if let Some(register) = self.registers.iter().position(|&held| held == Some(id)) {
            return Some(register);
        }
        let register = self.allocate(id, keep)?;
        match self.source(id) {
            Some(node) => self.machine.load(register, node)?,
            None => self.machine.reload(register, self.spilled.iter().position(|&held| held == Some(id))?),
        }
        Some(register)
    }

    /// A value's node, if that says where memory still holds it.
    fn source(&self, id: Id) -> Option<Node> {
        self.nodes[id].filter(|node| match node {
            Node::Load(place) => !self.overwritten.contains(place),
            _ => node.operands().is_empty(),
        })
    }

    /// Takes `register` if its value is needed no more, which spares a copy, and otherwise another.
    fn reuse(&mut self, register: Register, id: Id, keep: &[Id]) -> Option<Register> {
        if self.next_user(self.registers[register]).is_some() {
            return self.allocate(id, keep);
        }
        self.registers[register] = Some(id);
        Some(register)
    }

    /// Takes the register whose value is needed last, or never again.
    fn allocate(&mut self, id: Id, keep: &[Id]) -> Option<Register> {
        let candidates = self.registers.iter().copied().enumerate();
        let candidates = candidates.filter(|(_, held)| held.is_none_or(|held| !keep.contains(&held)));
        let (register, evicted) = candidates.min_by_key(|&(_, held)| self.next_user(held).map(Reverse))?;
        let refetched = evicted.is_none_or(|evicted| self.source(evicted).is_some());
        if self.next_user(evicted).is_some() && !refetched && !self.spilled.contains(&evicted) {
            let free = self.spilled.iter().position(|&held| self.next_user(held).is_none())?;
            self.spilled[free] = evicted;
            self.machine.spill(free, register);
        }
        self.registers[register] = Some(id);
        Some(register)
    }

    fn next_user(&self, value: Option<Id>) -> Option<Id> {
        self.users[value?].last().copied()
    }
}
