//! Encodes instructions with `iced-x86`, and keeps their labels and constants.

use foldhash::HashMap;
use iced_x86::{Code, Encoder, Instruction, OpKind, Register};
use memmap2::{Mmap, MmapMut};

/// The address that the code is encoded for. It has only relative references, so it can then be put anywhere.
const ORIGIN: u64 = 1 << 30;
/// Constants are aligned as the widest vector.
const ALIGNMENT: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Label(usize);

/// `base + scale * index + offset`. With RIP as its base, the offset counts from the start of the code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Addressing<R> {
    pub(super) base: R,
    pub(super) index: Option<(R, u8)>,
    pub(super) offset: i32,
}

/// An address made of host registers.
pub(super) type Memory = Addressing<Register>;

impl<R> Addressing<R> {
    pub(super) fn at(base: impl Into<R>, offset: usize) -> Self {
        Self { base: base.into(), index: None, offset: offset as i32 }
    }

    pub(super) fn indexed(self, index: impl Into<R>, scale: u8) -> Self {
        Self { index: Some((index.into(), scale)), ..self }
    }

    pub(super) fn plus(self, bytes: i32) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Operand {
    Register(Register),
    Memory(Memory),
    /// AVX-512 only: one dword in memory, for all lanes.
    Broadcast(Memory),
    Byte(u8),
    /// For an operation on 32 bits.
    Dword(u32),
    /// For an operation on 64 bits, which extends the sign.
    SignedDword(i32),
    Qword(u64),
    Label(Label),
    /// Comes after the real operands, and makes the instruction atomic.
    Lock,
}

impl From<Register> for Operand {
    fn from(register: Register) -> Self {
        Self::Register(register)
    }
}

impl From<Memory> for Operand {
    fn from(memory: Memory) -> Self {
        Self::Memory(memory)
    }
}

impl From<Label> for Operand {
    fn from(label: Label) -> Self {
        Self::Label(label)
    }
}

/// Emits an instruction, given the name of its [`Code`] and its operands.
macro_rules! emit {
    ($assembler:expr, $code:ident $(, $operand:expr)*) => {
        $assembler.emit(iced_x86::Code::$code, &[$($operand.into()),*], None)
    };
}
pub(super) use emit;

pub(super) struct Assembler {
    encoder: Encoder,
    len: usize,
    labels: Vec<Option<usize>>,
    /// Where each jump ends, and where it goes.
    jumps: Vec<(usize, Label)>,
    /// The constants lie before the code. Each is listed with its distance from there.
    constants: HashMap<Vec<u32>, usize>,
    constants_len: usize,
}

impl Assembler {
    pub(super) fn new() -> Self {
        Self {
            encoder: Encoder::new(64),
            len: 0,
            labels: Vec::new(),
            jumps: Vec::new(),
            constants: HashMap::default(),
            constants_len: 0,
        }
    }

    pub(super) fn position(&self) -> usize {
        self.len
    }

    pub(super) fn label(&mut self) -> Label {
        self.labels.push(None);
        Label(self.labels.len() - 1)
    }

    /// Puts a label at the next instruction.
    pub(super) fn bind(&mut self, label: Label) {
        self.labels[label.0] = Some(self.len);
    }

    pub(super) fn constant(&mut self, dwords: &[u32]) -> Memory {
        let distance = self.constants.get(dwords).copied().unwrap_or_else(|| {
            self.constants_len += size_of_val(dwords).next_multiple_of(ALIGNMENT);
            self.constants.insert(dwords.to_vec(), self.constants_len);
            self.constants_len
        });
        Memory::at(Register::RIP, 0).plus(-(distance as i32))
    }

    /// `mask` limits the lanes that an AVX-512 instruction writes.
    pub(super) fn emit(&mut self, code: Code, operands: &[Operand], mask: Option<Register>) {
        let (mut instruction, address) = (Instruction::default(), ORIGIN + self.len as u64);
        instruction.set_code(code);
        let mut target = None;
        for (&operand, position) in operands.iter().zip(0..) {
            let kind = match operand {
                Operand::Register(register) => {
                    instruction.set_op_register(position, register);
                    OpKind::Register
                }
                Operand::Memory(memory) | Operand::Broadcast(memory) => {
                    instruction.set_is_broadcast(matches!(operand, Operand::Broadcast(_)));
                    set_memory(&mut instruction, memory);
                    OpKind::Memory
                }
                Operand::Byte(bits) => {
                    instruction.set_immediate8(bits);
                    OpKind::Immediate8
                }
                Operand::Dword(bits) => {
                    instruction.set_immediate32(bits);
                    OpKind::Immediate32
                }
                Operand::SignedDword(number) => {
                    instruction.set_immediate32to64(number.into());
                    OpKind::Immediate32to64
                }
                Operand::Qword(bits) => {
                    instruction.set_immediate64(bits);
                    OpKind::Immediate64
                }
                Operand::Label(label) => {
                    target = Some(label);
                    instruction.set_near_branch64(address);
                    OpKind::NearBranch64
                }
                Operand::Lock => {
                    instruction.set_has_lock_prefix(true);
                    continue;
                }
            };
            instruction.set_op_kind(position, kind);
        }
        instruction.set_op_mask(mask.unwrap_or(Register::None));
        self.len += self
            .encoder
            .encode(&instruction, address)
            .unwrap_or_else(|error| panic!("cannot encode {code:?}: {error}"));
        self.jumps.extend(target.map(|label| (self.len, label)));
    }

    /// Puts the code into pages that can be executed, and says where in them it starts. `stagger` varies that, because
    /// code at the same offset in many pages would compete for the same cache sets.
    pub(super) fn finish(mut self, stagger: usize) -> std::io::Result<(Mmap, usize)> {
        let start = self.constants_len + stagger % 32 * ALIGNMENT;
        let mut pages = MmapMut::map_anon(start + self.len)?;
        for (dwords, distance) in &self.constants {
            pages[start - distance..][..size_of_val(&dwords[..])].copy_from_slice(bytemuck::cast_slice(dwords));
        }
        let code = &mut pages[start..];
        code.copy_from_slice(&self.encoder.take_buffer());
        for (end, label) in self.jumps {
            let target = self.labels[label.0].expect("every label that is jumped to is bound");
            code[end - 4..end].copy_from_slice(&(target as i32 - end as i32).to_le_bytes());
        }
        Ok((pages.make_exec()?, start))
    }
}

fn set_memory(instruction: &mut Instruction, Memory { base, index, offset }: Memory) {
    let (index, scale) = index.unwrap_or((Register::None, 1));
    let is_relative = base == Register::RIP;
    instruction.set_memory_base(base);
    instruction.set_memory_index(index);
    instruction.set_memory_index_scale(scale.into());
    instruction.set_memory_displacement64(if is_relative { ORIGIN } else { 0 }.wrapping_add_signed(offset.into()));
    // The encoder takes a size of 1 to mean the shortest that fits.
    instruction.set_memory_displ_size(if is_relative { 8 } else { (offset != 0).into() });
}
