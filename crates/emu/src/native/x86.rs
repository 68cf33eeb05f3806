//! The few x86-64 instructions that host code needs. All its vector instructions have one form, the long VEX prefix.

/// An AVX2 or FMA operation on eight dwords or four quadwords.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Opcode {
    Add,
    Subtract,
    Multiply,
    /// The 64-bit products of the even dwords.
    MultiplyEven,
    MultiplyEvenSigned,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    ShiftRightSigned,
    Min,
    Max,
    MinSigned,
    MaxSigned,
    Equal,
    GreaterSigned,
    /// The second operand where the third has its top bit set, and otherwise the first.
    Select,
    /// In each four lanes, the first two or the last two of both operands, taking turns.
    InterleaveLow,
    InterleaveHigh,
    /// In each four lanes, two of the first operand and two of the second, each chosen by two bits.
    Shuffle(u8),
    AddF32,
    MultiplyF32,
    FmaF32,
    /// By x86's number for the predicate.
    CompareF32(u8),
    F32FromI32,
    AddF64,
    MultiplyF64,
    FmaF64,
}

/// The implied prefix, the opcode map, and the opcode.
#[derive(Clone, Copy)]
pub(super) struct Encoding(u8, u8, u8);

const NO_PREFIX: u8 = 0;
const P66: u8 = 1;
/// The same with VEX.W, which selects double precision in FMA.
const P66_W: u8 = 0x81;
const PF3: u8 = 2;
const MAP_0F: u8 = 1;
const MAP_0F38: u8 = 2;
const MAP_0F3A: u8 = 3;

pub(super) const LOAD: Encoding = Encoding(PF3, MAP_0F, 0x6f);
pub(super) const STORE: Encoding = Encoding(PF3, MAP_0F, 0x7f);
pub(super) const BROADCAST_DWORD: Encoding = Encoding(P66, MAP_0F38, 0x58);
pub(super) const BROADCAST_BYTE: Encoding = Encoding(P66, MAP_0F38, 0x78);
const MOVE_TOP_BITS: Encoding = Encoding(NO_PREFIX, MAP_0F, 0x50);

impl Opcode {
    pub(super) fn encoding(self) -> Encoding {
        match self {
            Self::Add => Encoding(P66, MAP_0F, 0xfe),
            Self::Subtract => Encoding(P66, MAP_0F, 0xfa),
            Self::Multiply => Encoding(P66, MAP_0F38, 0x40),
            Self::MultiplyEven => Encoding(P66, MAP_0F, 0xf4),
            Self::MultiplyEvenSigned => Encoding(P66, MAP_0F38, 0x28),
            Self::And => Encoding(P66, MAP_0F, 0xdb),
            Self::Or => Encoding(P66, MAP_0F, 0xeb),
            Self::Xor => Encoding(P66, MAP_0F, 0xef),
            Self::ShiftLeft => Encoding(P66, MAP_0F38, 0x47),
            Self::ShiftRight => Encoding(P66, MAP_0F38, 0x45),
            Self::ShiftRightSigned => Encoding(P66, MAP_0F38, 0x46),
            Self::Min => Encoding(P66, MAP_0F38, 0x3b),
            Self::Max => Encoding(P66, MAP_0F38, 0x3f),
            Self::MinSigned => Encoding(P66, MAP_0F38, 0x39),
            Self::MaxSigned => Encoding(P66, MAP_0F38, 0x3d),
            Self::Equal => Encoding(P66, MAP_0F, 0x76),
            Self::GreaterSigned => Encoding(P66, MAP_0F, 0x66),
            Self::Select => Encoding(P66, MAP_0F3A, 0x4a),
            Self::InterleaveLow => Encoding(P66, MAP_0F, 0x62),
            Self::InterleaveHigh => Encoding(P66, MAP_0F, 0x6a),
            Self::Shuffle(_) => Encoding(NO_PREFIX, MAP_0F, 0xc6),
            Self::AddF32 => Encoding(NO_PREFIX, MAP_0F, 0x58),
            Self::MultiplyF32 => Encoding(NO_PREFIX, MAP_0F, 0x59),
            Self::FmaF32 => Encoding(P66, MAP_0F38, 0xb8),
            Self::CompareF32(_) => Encoding(NO_PREFIX, MAP_0F, 0xc2),
            Self::F32FromI32 => Encoding(NO_PREFIX, MAP_0F, 0x5b),
            Self::AddF64 => Encoding(P66, MAP_0F, 0x58),
            Self::MultiplyF64 => Encoding(P66, MAP_0F, 0x59),
            Self::FmaF64 => Encoding(P66_W, MAP_0F38, 0xb8),
        }
    }

    /// Whether the result is added to its register, which must hold the third operand.
    pub(super) fn accumulates(self) -> bool {
        matches!(self, Self::FmaF32 | Self::FmaF64)
    }
}

/// One of the sixteen vector registers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Ymm(pub(super) u8);

/// The registers in which host code gets its arguments, by their numbers. Those that name lanes move on in its loop.
#[derive(Clone, Copy)]
pub(super) enum Base {
    /// `rdi`: the current eight lanes in the first row of the register file.
    Rows = 7,
    /// `rsi`
    Scalars = 6,
    /// `rdx`
    Constants = 2,
    /// `rcx`: the current eight lanes' byte in the first scalar. The loop ends when it reaches `r8`.
    MaskBytes = 1,
}

/// A place in host memory.
#[derive(Clone, Copy)]
pub(super) struct Address(pub(super) Base, pub(super) u32);

#[derive(Default)]
pub(super) struct Assembler {
    pub(super) bytes: Vec<u8>,
}

impl Assembler {
    /// Prefix and opcode. An instruction with one source has 0 as `first`.
    fn vex(&mut self, Encoding(prefix, map, opcode): Encoding, register: u8, first: u8, last: u8) {
        let extensions = (!register & 8) << 4 | 0x40 | (!last & 8) << 2;
        self.bytes.extend([0xc4, extensions | map, (!first & 15) << 3 | 4 | prefix, opcode]);
    }

    fn address(&mut self, register: u8, Address(base, offset): Address) {
        self.bytes.push(0x80 | (register & 7) << 3 | base as u8);
        self.bytes.extend(offset.to_le_bytes());
    }

    fn registers(&mut self, encoding: Encoding, result: u8, first: u8, last: u8) {
        self.vex(encoding, result, first, last);
        self.bytes.push(0xc0 | (result & 7) << 3 | last & 7);
    }

    /// A load, a broadcast or a store.
    pub(super) fn transfer(&mut self, encoding: Encoding, register: Ymm, address: Address) {
        self.vex(encoding, register.0, 0, 0);
        self.address(register.0, address);
    }

    /// Combines a register with memory, in place.
    pub(super) fn combine(&mut self, opcode: Opcode, register: Ymm, address: Address) {
        self.vex(opcode.encoding(), register.0, register.0, 0);
        self.address(register.0, address);
    }

    /// An operation that [accumulates](Opcode::accumulates) needs a `result` that is not one of its factors.
    pub(super) fn apply(&mut self, opcode: Opcode, result: Ymm, [a, b, c]: [Ymm; 3]) {
        if opcode.accumulates() && result != c {
            self.registers(LOAD, result.0, 0, c.0);
        }
        self.registers(opcode.encoding(), result.0, if opcode == Opcode::F32FromI32 { 0 } else { a.0 }, b.0);
        match opcode {
            Opcode::Select => self.bytes.push(c.0 << 4),
            Opcode::Shuffle(immediate) | Opcode::CompareF32(immediate) => self.bytes.push(immediate),
            _ => {}
        }
    }

    /// Stores the top bits of eight lanes as a byte, without those that are clear in the byte at `only`.
    pub(super) fn store_top_bits(&mut self, value: Ymm, only: Option<Address>, address: Address) {
        self.registers(MOVE_TOP_BITS, 0, 0, value.0);
        // and al, [only]; mov [address], al
        for (opcode, address) in only.map(|only| (0x22, only)).into_iter().chain([(0x88, address)]) {
            self.bytes.push(opcode);
            self.address(0, address);
        }
    }

    /// Pads to the start of a cache line with `int3`, and gives that position.
    pub(super) fn align(&mut self) -> usize {
        self.bytes.resize(self.bytes.len().next_multiple_of(64), 0xcc);
        self.bytes.len()
    }

    /// Goes on to the next eight lanes at position `start`, or returns.
    pub(super) fn repeat_from(&mut self, start: usize) {
        // add rdi, 32; inc rcx; cmp rcx, r8; jne
        self.bytes.extend([0x48, 0x83, 0xc7, 32, 0x48, 0xff, 0xc1, 0x4c, 0x39, 0xc1, 0x0f, 0x85]);
        self.bytes.extend((start as i32 - self.bytes.len() as i32 - 4).to_le_bytes());
        // vzeroupper; ret
        self.bytes.extend([0xc5, 0xf8, 0x77, 0xc3]);
    }
}
