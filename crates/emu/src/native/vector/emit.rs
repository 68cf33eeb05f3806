//! Turns the graph of a vector run into a loop over groups of eight lanes.

use wavetap_isa::WaveSize;

use super::nans::{self, Versions};
use crate::native::graph::{Node, Opcode, Place};
use crate::native::program::{CONSTANTS, Program, ROWS, SCALARS, address_of, temporary};
use crate::native::registers::{self, Machine, Register};
use crate::native::x86::{
    Address, Arithmetic, BROADCAST_BYTE, BROADCAST_DWORD, Condition, Gpr, Jump, LOAD, STORE, Ymm,
};
use crate::wave::Slot;

/// Values live in the registers below these two.
const SPARE: Ymm = Ymm(14);
const EXEC: Ymm = Ymm(15);

/// Points at the current eight lanes' byte in the first scalar. [`ROWS`] moves along with it.
const MASK_BYTES: Gpr = Gpr::RCX;
/// Where that stops.
const END: Gpr = Gpr(8);
/// The first masks are collected in these and stored whole, since a load of several stored bytes has to wait for them.
const COLLECTORS: [Gpr; 3] = [Gpr(9), Gpr(10), Gpr(11)];

/// From this many nodes on, it pays to jump over eight lanes of which none is active.
const WORTH_SKIPPING: usize = 24;

/// A program's first constants: each lane's bit in a byte of a mask.
pub(in crate::native) const LANE_BITS: [u32; 8] = [1, 2, 4, 8, 16, 32, 64, 128];

/// Adds the code of a run. `ieee` says whether signaling NaNs become quiet.
pub(in crate::native) fn emit(program: &mut Program, nodes: &[Option<Node>], size: WaveSize, ieee: bool) -> Option<()> {
    let Some(Versions { quick, exact }) = nans::versions(nodes, ieee) else { return loops(program, nodes, None, size) };
    let start = program.code.bytes.len();
    loops(program, &quick, Some(&exact), size).or_else(|| {
        // Too many values had to wait for the check.
        program.code.bytes.truncate(start);
        loops(program, &exact, None, size)
    })
}

/// Adds one loop for when every lane is active, and another that writes only those that are. Where `nodes` exit, the
/// current eight lanes go through `exact`, and the rest through the second loop, which is right for any EXEC.
fn loops(program: &mut Program, nodes: &[Option<Node>], exact: Option<&[Option<Node>]>, size: WaveSize) -> Option<()> {
    let code = &mut program.code;
    code.load(Gpr::RAX, address_of(Slot::EXEC));
    if size == WaveSize::Wave64 {
        code.load(END, address_of(Slot::EXEC.plus(1)));
        code.arithmetic(Arithmetic::And, Gpr::RAX, END, false);
    }
    code.offset(MASK_BYTES, SCALARS, 0);
    code.offset(END, SCALARS, size.lanes() as i32 / 8);
    let masks = nodes.iter().filter_map(|node| match node {
        Some(Node::Store(Place::Mask(slot), _)) => Some(*slot),
        _ => None,
    });
    let mut lanes = Loop { program, size, masks: masks.collect(), all: true, exits: Vec::new() };
    lanes.collected().for_each(|(_, collector)| lanes.program.code.set(collector, 0));
    lanes.program.code.arithmetic_by(Arithmetic::Compare, Gpr::RAX, u32::MAX);
    let some = lanes.program.code.jump(Some(Condition::NotEqual));
    lanes.emit(nodes)?;
    let done = lanes.program.code.jump(None);
    lanes.program.code.aim_here(some);
    lanes.all = false;
    let next_lanes = lanes.emit(nodes)?;
    if let Some(exact) = exact {
        lanes.emit_exact(exact, next_lanes)?;
    }
    lanes.program.code.aim_here(done);
    for (slot, collector) in lanes.collected() {
        lanes.program.code.store(address_of(slot), collector, size == WaveSize::Wave64);
    }
    program.code.offset(ROWS, ROWS, -4 * size.lanes() as i32);
    program.code.leave_vectors();
    Some(())
}

fn mask_byte(slot: Slot) -> Address {
    Address(MASK_BYTES, address_of(slot).1)
}

fn ymm(register: Register) -> Ymm {
    Ymm(register as u8)
}

struct Loop<'a> {
    program: &'a mut Program,
    size: WaveSize,
    /// The masks that it stores.
    masks: Vec<Slot>,
    /// Whether every lane is active.
    all: bool,
    /// The jumps to the exact version.
    exits: Vec<Jump>,
}

impl Loop<'_> {
    fn collected(&self) -> impl Iterator<Item = (Slot, Gpr)> + use<> {
        self.masks.clone().into_iter().zip(COLLECTORS)
    }

    /// Gives the position of the code that moves on to the next eight lanes.
    fn emit(&mut self, nodes: &[Option<Node>]) -> Option<usize> {
        let (start, code) = (self.program.code.bytes.len(), &mut self.program.code);
        let skips =
            !self.all && self.masks.len() <= COLLECTORS.len() && nodes.iter().flatten().count() >= WORTH_SKIPPING;
        let skip = skips.then(|| {
            code.load_byte(Gpr::RAX, mask_byte(Slot::EXEC));
            code.arithmetic_by(Arithmetic::Compare, Gpr::RAX, 0);
            code.jump(Some(Condition::Equal))
        });
        if !self.all {
            self.load_mask(EXEC, Slot::EXEC)?;
        }
        registers::emit(nodes, self)?;
        let (collected, code) = (self.collected(), &mut self.program.code);
        skip.into_iter().for_each(|skip| code.aim_here(skip));
        let next_lanes = code.bytes.len();
        collected.for_each(|(_, collector)| code.rotate_right_by(collector, 8, self.size == WaveSize::Wave64));
        code.offset(ROWS, ROWS, 32);
        code.offset(MASK_BYTES, MASK_BYTES, 1);
        code.arithmetic(Arithmetic::Compare, MASK_BYTES, END, true);
        let again = code.jump(Some(Condition::NotEqual));
        code.aim(again, start);
        Some(next_lanes)
    }

    fn emit_exact(&mut self, nodes: &[Option<Node>], next_lanes: usize) -> Option<()> {
        let over = self.program.code.jump(None);
        self.exits.drain(..).for_each(|exit| self.program.code.aim_here(exit));
        self.load_mask(EXEC, Slot::EXEC)?;
        registers::emit(nodes, self)?;
        let back = self.program.code.jump(None);
        self.program.code.aim(back, next_lanes);
        self.program.code.aim_here(over);
        Some(())
    }

    fn load_mask(&mut self, result: Ymm, slot: Slot) -> Option<()> {
        let code = &mut self.program.code;
        code.transfer(BROADCAST_BYTE, result, mask_byte(slot));
        code.combine(Opcode::And, result, Address(CONSTANTS, 0))?;
        code.combine(Opcode::Equal, result, Address(CONSTANTS, 0))
    }

    fn store_mask(&mut self, slot: Slot, source: Ymm) {
        let (collector, code) = (self.collected().find(|&(own, _)| own == slot), &mut self.program.code);
        code.top_bits(source);
        if !self.all {
            code.mask_byte(mask_byte(Slot::EXEC));
        }
        match collector {
            Some((_, collector)) => code.arithmetic(Arithmetic::Or, collector, Gpr::RAX, true),
            None => code.store_byte(mask_byte(slot)),
        }
    }
}

impl Machine for Loop<'_> {
    const REGISTERS: usize = 14;

    fn load(&mut self, result: Register, node: Node) -> Option<()> {
        let (encoding, address) = match node {
            Node::Constant(bits) => (BROADCAST_DWORD, self.program.constant(bits)),
            Node::Uniform(slot) => (BROADCAST_DWORD, address_of(slot)),
            Node::Load(Place::Row(row)) => (LOAD, Address(ROWS, row.offset())),
            Node::Load(Place::Mask(slot)) => return self.load_mask(ymm(result), slot),
            _ => return None,
        };
        self.program.code.transfer(encoding, ymm(result), address);
        Some(())
    }

    fn store(&mut self, place: Place, source: Register) -> Option<()> {
        let code = &mut self.program.code;
        match place {
            Place::Mask(slot) => self.store_mask(slot, ymm(source)),
            Place::Row(row) if self.all => code.transfer(STORE, ymm(source), Address(ROWS, row.offset())),
            Place::Row(row) => {
                code.transfer(LOAD, SPARE, Address(ROWS, row.offset()));
                code.apply(Opcode::Select, SPARE, [SPARE, ymm(source), EXEC])?;
                code.transfer(STORE, SPARE, Address(ROWS, row.offset()));
            }
            Place::Exit => {
                code.top_bits(ymm(source));
                code.arithmetic_by(Arithmetic::Compare, Gpr::RAX, 0);
                self.exits.push(code.jump(Some(Condition::NotEqual)));
            }
            Place::Scalar(_) => return None,
        }
        Some(())
    }

    fn spill(&mut self, number: usize, source: Register) {
        self.program.code.transfer(STORE, ymm(source), temporary(number, self.size));
    }

    fn reload(&mut self, result: Register, number: usize) {
        self.program.code.transfer(LOAD, ymm(result), temporary(number, self.size));
    }

    fn apply(&mut self, opcode: Opcode, result: Register, sources: [Register; 3]) -> Option<()> {
        self.program.code.apply(opcode, ymm(result), sources.map(ymm))
    }
}
