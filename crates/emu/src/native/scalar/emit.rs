//! Turns the graph of a scalar run into straight code on the host's general registers.

use wavetap_isa::WaveSize;

use crate::native::graph::{Node, Opcode, Place};
use crate::native::program::{Program, address_of, temporary};
use crate::native::registers::{self, Machine, Register};
use crate::native::x86::{Arithmetic, Assembler, Condition, Gpr, Shift};

/// Those that need no saving come first. The high half of each is always zero.
const VALUES: [Gpr; 11] =
    [Gpr::RCX, Gpr(8), Gpr(9), Gpr(10), Gpr(11), Gpr(3), Gpr(5), Gpr(12), Gpr(13), Gpr(14), Gpr(15)];

pub(in crate::native) fn emit(program: &mut Program, nodes: &[Option<Node>], size: WaveSize) -> Option<()> {
    let mut body = Straight { code: Assembler::default(), size, used: 0 };
    registers::emit(nodes, &mut body)?;
    let saved = VALUES[..body.used].iter().filter(|register| register.is_preserved());
    saved.clone().for_each(|&register| program.code.push(register));
    program.code.bytes.extend(body.code.bytes);
    saved.rev().for_each(|&register| program.code.pop(register));
    Some(())
}

fn arithmetic(opcode: Opcode) -> Option<Arithmetic> {
    Some(match opcode {
        Opcode::Add => Arithmetic::Add,
        Opcode::Subtract => Arithmetic::Subtract,
        Opcode::And => Arithmetic::And,
        Opcode::Or => Arithmetic::Or,
        Opcode::Xor => Arithmetic::Xor,
        _ => return None,
    })
}

fn shift(opcode: Opcode) -> Option<Shift> {
    Some(match opcode {
        Opcode::ShiftLeft => Shift::Left,
        Opcode::ShiftRight => Shift::Right,
        Opcode::ShiftRightSigned => Shift::RightSigned,
        _ => return None,
    })
}

struct Straight {
    code: Assembler,
    size: WaveSize,
    /// How many of [`VALUES`] it writes.
    used: usize,
}

impl Straight {
    fn written(&mut self, register: Register) -> Gpr {
        self.used = self.used.max(register + 1);
        VALUES[register]
    }

    /// Leaves the result in `rax`.
    fn compute(&mut self, opcode: Opcode, [a, b, c]: [Gpr; 3]) -> Option<()> {
        let code = &mut self.code;
        let mut choose = |condition| {
            code.copy(Gpr::RAX, a);
            match opcode {
                Opcode::Select => code.arithmetic_by(Arithmetic::Compare, c, 0),
                _ => code.arithmetic(Arithmetic::Compare, b, a, false),
            }
            code.copy_if(condition, Gpr::RAX, b);
        };
        match opcode {
            Opcode::Min => choose(Condition::Below),
            Opcode::Max => choose(Condition::Above),
            Opcode::MinSigned | Opcode::Select => choose(Condition::Less),
            Opcode::MaxSigned => choose(Condition::Greater),
            Opcode::Equal | Opcode::GreaterSigned => {
                code.set(Gpr::RAX, 0);
                code.arithmetic(Arithmetic::Compare, a, b, false);
                code.fill_if(if opcode == Opcode::Equal { Condition::Equal } else { Condition::Greater });
            }
            Opcode::Multiply | Opcode::MultiplyHigh => {
                code.copy(Gpr::RAX, a);
                code.multiply(Gpr::RAX, b, true);
                if opcode == Opcode::MultiplyHigh {
                    code.shift_by(Shift::Right, Gpr::RAX, 32, true);
                }
            }
            Opcode::CountOnes => code.count_ones(Gpr::RAX, a),
            // Shifting all 64 bits makes the counts that are out of range give zero.
            _ => code.shift(shift(opcode)?, Gpr::RAX, a, b, opcode != Opcode::ShiftRightSigned),
        }
        Some(())
    }
}

impl Machine for Straight {
    const REGISTERS: usize = VALUES.len();

    fn load(&mut self, result: Register, node: Node) -> Option<()> {
        let result = self.written(result);
        match node {
            Node::Constant(bits) => self.code.set(result, bits),
            Node::Load(Place::Scalar(slot)) => self.code.load(result, address_of(slot)),
            _ => return None,
        }
        Some(())
    }

    fn store(&mut self, place: Place, source: Register) -> Option<()> {
        let Place::Scalar(slot) = place else { return None };
        self.code.store(address_of(slot), VALUES[source], false);
        Some(())
    }

    fn spill(&mut self, number: usize, source: Register) {
        self.code.store(temporary(number, self.size), VALUES[source], false);
    }

    fn reload(&mut self, result: Register, number: usize) {
        let result = self.written(result);
        self.code.load(result, temporary(number, self.size));
    }

    fn apply(&mut self, opcode: Opcode, result: Register, sources: [Register; 3]) -> Option<()> {
        let (result, sources @ [a, b, _]) = (self.written(result), sources.map(|source| VALUES[source]));
        let mut held = Gpr::RAX;
        if let Some(operation) = arithmetic(opcode) {
            held = if result == b { Gpr::RAX } else { result };
            self.code.copy(held, a);
            self.code.arithmetic(operation, held, b, false);
        } else {
            self.compute(opcode, sources)?;
        }
        self.code.copy(result, held);
        Some(())
    }

    fn takes_constant(opcode: Opcode) -> bool {
        arithmetic(opcode).is_some() || shift(opcode).is_some()
    }

    /// The graph has folded the shifts by constants that are out of range.
    fn apply_constant(&mut self, opcode: Opcode, result: Register, source: Register, bits: u32) -> Option<()> {
        let result = self.written(result);
        self.code.copy(result, VALUES[source]);
        match arithmetic(opcode) {
            Some(operation) => self.code.arithmetic_by(operation, result, bits),
            None => self.code.shift_by(shift(opcode)?, result, bits as u8, false),
        }
        Some(())
    }
}
