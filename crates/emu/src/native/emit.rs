//! Turns a graph into a loop over groups of eight lanes, with its values in host registers.

use wavetap_isa::WaveSize;

use super::graph::{Id, Node, Place};
use super::x86::{Address, Assembler, BROADCAST_BYTE, BROADCAST_DWORD, Base, LOAD, Opcode, STORE, Ymm};
use crate::wave::{Row, Slot, TEMPORARIES};

/// Values live in the registers below these two.
const REGISTERS: usize = 14;
const SPARE: Ymm = Ymm(14);
const EXEC: Ymm = Ymm(15);

/// The first constants: each lane's bit in a byte of a mask.
const LANE_BITS: [u32; 8] = [1, 2, 4, 8, 16, 32, 64, 128];

/// The host code of one block, and the constants that it reads.
pub(super) struct Program {
    pub(super) code: Assembler,
    pub(super) constants: Vec<u32>,
}

impl Default for Program {
    fn default() -> Self {
        Self { code: Assembler::default(), constants: LANE_BITS.into() }
    }
}

/// Which lanes a routine writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lanes {
    All,
    Active,
}

impl Program {
    /// Adds a routine and gives its position; nothing if it needs more values at once than there is room for.
    pub(super) fn add(&mut self, nodes: &[Option<Node>], size: WaveSize, lanes: Lanes) -> Option<usize> {
        let mut users = vec![Vec::new(); nodes.len()];
        for (user, node) in nodes.iter().enumerate().rev() {
            node.iter().flat_map(Node::operands).for_each(|&operand| users[operand].push(user));
        }
        let start = self.code.align();
        let mut emitter = Emitter {
            program: self,
            nodes,
            users,
            registers: [None; REGISTERS],
            spilled: [None; TEMPORARIES as usize],
            overwritten: Vec::new(),
            size,
            lanes,
        };
        if lanes == Lanes::Active {
            emitter.load(EXEC, Place::Mask(Slot::EXEC));
        }
        for (id, node) in nodes.iter().enumerate() {
            node.map_or(Some(()), |node| emitter.emit(id, node))?;
        }
        self.code.repeat_from(start);
        Some(start)
    }
}

fn address_of(place: Place) -> Address {
    match place {
        Place::Row(row) => Address(Base::Rows, row.offset()),
        Place::Mask(slot) => Address(Base::MaskBytes, 4 * slot.number() as u32),
    }
}

struct Emitter<'a> {
    program: &'a mut Program,
    nodes: &'a [Option<Node>],
    /// For each node, the users that are still to come, the next one last.
    users: Vec<Vec<Id>>,
    registers: [Option<Id>; REGISTERS],
    /// What the wave's temporary rows hold.
    spilled: [Option<Id>; TEMPORARIES as usize],
    overwritten: Vec<Place>,
    size: WaveSize,
    lanes: Lanes,
}

impl Emitter<'_> {
    fn emit(&mut self, id: Id, node: Node) -> Option<()> {
        match node {
            // These are fetched whenever they are needed.
            Node::Constant(_) | Node::Uniform(_) | Node::Load(_) => {}
            Node::Apply(opcode, operands) => {
                let [a, b, c] = operands.map(|operand| self.fetch(operand, &operands));
                let sources = [a?, b?, c?];
                self.retire(&operands);
                let result = match opcode.accumulates() {
                    true if self.users[operands[2]].is_empty() => self.assign(sources[2].0.into(), id),
                    true => self.allocate(id, &operands)?,
                    false => self.allocate(id, &[])?,
                };
                self.program.code.apply(opcode, result, sources);
            }
            Node::Store(place, value) => {
                let register = self.fetch(value, &[])?;
                self.retire(&[value]);
                let old = self.nodes.iter().position(|&node| node == Some(Node::Load(place)));
                if let Some(old) = old.filter(|&old| !self.users[old].is_empty()) {
                    self.fetch(old, &[value])?;
                }
                self.overwritten.push(place);
                self.store(register, place);
            }
        }
        Some(())
    }

    fn load(&mut self, register: Ymm, place: Place) {
        let code = &mut self.program.code;
        if let Place::Mask(_) = place {
            code.transfer(BROADCAST_BYTE, register, address_of(place));
            code.combine(Opcode::And, register, Address(Base::Constants, 0));
            code.combine(Opcode::Equal, register, Address(Base::Constants, 0));
        } else {
            code.transfer(LOAD, register, address_of(place));
        }
    }

    fn store(&mut self, register: Ymm, place: Place) {
        let (code, address) = (&mut self.program.code, address_of(place));
        match (place, self.lanes) {
            (Place::Mask(_), Lanes::All) => code.store_top_bits(register, None, address),
            (Place::Mask(_), Lanes::Active) => {
                code.store_top_bits(register, Some(address_of(Place::Mask(Slot::EXEC))), address);
            }
            (Place::Row(_), Lanes::All) => code.transfer(STORE, register, address),
            (Place::Row(_), Lanes::Active) => {
                code.transfer(LOAD, SPARE, address);
                code.apply(Opcode::Select, SPARE, [SPARE, register, EXEC]);
                code.transfer(STORE, SPARE, address);
            }
        }
    }

    fn retire(&mut self, operands: &[Id]) {
        operands.iter().for_each(|&operand| _ = self.users[operand].pop());
    }

    /// The register with a value, into which it is loaded if need be. The values in `keep` stay in theirs.
    fn fetch(&mut self, id: Id, keep: &[Id]) -> Option<Ymm> {
        if let Some(number) = self.registers.iter().position(|&held| held == Some(id)) {
            return Some(Ymm(number as u8));
        }
        let register = self.allocate(id, keep)?;
        let (encoding, address) = match self.source(id) {
            Some(Node::Load(place)) => {
                self.load(register, place);
                return Some(register);
            }
            Some(Node::Constant(bits)) => (BROADCAST_DWORD, self.constant(bits)),
            Some(Node::Uniform(slot)) => (BROADCAST_DWORD, Address(Base::Scalars, 4 * slot.number() as u32)),
            _ => (LOAD, self.temporary(self.spilled.iter().position(|&held| held == Some(id))?)),
        };
        self.program.code.transfer(encoding, register, address);
        Some(register)
    }

    /// A value's node, if that says where memory still holds it.
    fn source(&self, id: Id) -> Option<Node> {
        self.nodes[id].filter(|node| match node {
            Node::Load(place) => !self.overwritten.contains(place),
            _ => node.operands().is_empty(),
        })
    }

    /// Takes the register whose value is needed last, or never again.
    fn allocate(&mut self, id: Id, keep: &[Id]) -> Option<Ymm> {
        let candidates = self.registers.into_iter().enumerate();
        let candidates = candidates.filter(|(_, held)| held.is_none_or(|held| !keep.contains(&held)));
        let (number, evicted) = candidates.max_by_key(|&(_, held)| self.next_user(held).unwrap_or(Id::MAX))?;
        let refetched = evicted.is_none_or(|evicted| self.source(evicted).is_some());
        if self.next_user(evicted).is_some() && !refetched && !self.spilled.contains(&evicted) {
            let free = self.spilled.iter().position(|&held| self.next_user(held).is_none())?;
            self.spilled[free] = evicted;
            let address = self.temporary(free);
            self.program.code.transfer(STORE, Ymm(number as u8), address);
        }
        Some(self.assign(number, id))
    }

    fn assign(&mut self, number: usize, id: Id) -> Ymm {
        self.registers[number] = Some(id);
        Ymm(number as u8)
    }

    fn next_user(&self, value: Option<Id>) -> Option<Id> {
        self.users[value?].last().copied()
    }

    fn temporary(&self, number: usize) -> Address {
        address_of(Place::Row(Row::temporary(number as u32, self.size)))
    }

    fn constant(&mut self, bits: u32) -> Address {
        let constants = &mut self.program.constants;
        let number = constants.iter().position(|&known| known == bits).unwrap_or_else(|| {
            constants.push(bits);
            constants.len() - 1
        });
        Address(Base::Constants, 4 * number as u32)
    }
}
