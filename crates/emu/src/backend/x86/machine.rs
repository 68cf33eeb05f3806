//! Straight-line x86-64 code on virtual registers. Its only jumps leave it for good.

use iced_x86::{Code, Register};

use super::assembler::{Addressing, Label, Memory, Operand};

/// How much of a register an instruction names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum View {
    Byte,
    Dword,
    Qword,
    Xmm,
    Ymm,
    Zmm,
    /// One of AVX-512's mask registers.
    Mask,
}

/// A virtual register, which is written once. A general one has zeros above the view that it was written with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Reg {
    pub(super) number: u32,
    pub(super) view: View,
}

impl Reg {
    pub(super) fn viewed(self, view: View) -> Self {
        Self { view, ..self }
    }
}

/// A register in an address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pointer {
    Fixed(Register),
    Virtual(Reg),
}

impl From<Register> for Pointer {
    fn from(register: Register) -> Self {
        Self::Fixed(register)
    }
}

impl From<Reg> for Pointer {
    fn from(reg: Reg) -> Self {
        Self::Virtual(reg.viewed(View::Qword))
    }
}

pub(super) type Address = Addressing<Pointer>;

/// Where the value of a virtual register can be had at any time, so that it needs no host register until it is used.
#[derive(Clone, Copy)]
pub(super) enum Home {
    /// As much as the register's own view has.
    Memory(Memory),
    /// One dword for all lanes.
    Broadcast(Memory),
    Constant(u64),
}

#[derive(Clone, Copy)]
pub(super) enum Arg {
    Read(Reg),
    /// The same, where the instruction could also take memory.
    ReadAnywhere(Reg),
    Write(Reg),
    /// The instruction overwrites the register that it reads.
    Update {
        old: Reg,
        new: Reg,
    },
    Address(Address),
    Fixed(Operand),
}

impl From<Reg> for Arg {
    fn from(reg: Reg) -> Self {
        Self::Read(reg)
    }
}

impl From<Address> for Arg {
    fn from(address: Address) -> Self {
        Self::Address(address)
    }
}

impl From<Operand> for Arg {
    fn from(operand: Operand) -> Self {
        Self::Fixed(operand)
    }
}

impl From<Memory> for Arg {
    fn from(memory: Memory) -> Self {
        Self::Fixed(memory.into())
    }
}

impl From<Register> for Arg {
    fn from(register: Register) -> Self {
        Self::Fixed(register.into())
    }
}

impl From<Label> for Arg {
    fn from(label: Label) -> Self {
        Self::Fixed(label.into())
    }
}

impl From<u8> for Arg {
    fn from(bits: u8) -> Self {
        Self::Fixed(Operand::Byte(bits))
    }
}

/// A list of [`Arg`]s, from whatever converts to one.
macro_rules! args {
    ($($arg:expr),*) => { &[$($crate::backend::x86::machine::Arg::from($arg)),*] };
}
pub(super) use args;

/// When an instruction is needed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// If its result is.
    Result,
    /// If the next instruction is, which reads its flags.
    Flags,
    Effect,
    /// No instruction: the home of its register is about to be overwritten.
    LeaveHome,
}

#[derive(Clone, Copy)]
pub(super) struct Instruction {
    pub(super) code: Code,
    pub(super) args: [Option<Arg>; 4],
    /// Limits the lanes that it writes.
    pub(super) mask: Option<Reg>,
    pub(super) purpose: Purpose,
}

impl Instruction {
    pub(super) fn written(&self) -> Option<Reg> {
        match self.args[0]? {
            Arg::Write(new) | Arg::Update { new, .. } => Some(new),
            _ => None,
        }
    }

    pub(super) fn reads(&self) -> impl Iterator<Item = Reg> {
        let virtual_of = |pointer| if let Pointer::Virtual(reg) = pointer { Some(reg) } else { None };
        let of_args = self.args.iter().flatten().flat_map(move |arg| match *arg {
            Arg::Read(reg) | Arg::ReadAnywhere(reg) | Arg::Update { old: reg, .. } => [Some(reg), None],
            Arg::Address(address) => [virtual_of(address.base), address.index.and_then(|(index, _)| virtual_of(index))],
            Arg::Write(_) | Arg::Fixed(_) => [None; 2],
        });
        of_args.flatten().chain(self.mask)
    }
}

#[derive(Default)]
pub(super) struct Machine {
    pub(super) instructions: Vec<Instruction>,
    /// The view that each virtual register was made with, and its home.
    pub(super) registers: Vec<(View, Option<Home>)>,
}

impl Machine {
    fn new_register(&mut self, view: View, home: Option<Home>) -> Reg {
        self.registers.push((view, home));
        Reg { number: self.registers.len() as u32 - 1, view }
    }

    pub(super) fn at_home(&mut self, view: View, home: Home) -> Reg {
        self.new_register(view, Some(home))
    }

    fn push(&mut self, code: Code, first: Option<Arg>, rest: &[Arg], purpose: Purpose) {
        let mut all = first.into_iter().chain(rest.iter().copied());
        self.instructions.push(Instruction { code, args: std::array::from_fn(|_| all.next()), mask: None, purpose });
    }

    /// An instruction whose first operand is a new register.
    pub(super) fn compute(&mut self, code: Code, view: View, sources: &[Arg]) -> Reg {
        let result = self.new_register(view, None);
        self.push(code, Some(Arg::Write(result)), sources, Purpose::Result);
        result
    }

    /// An instruction whose first operand is both a source and the result.
    pub(super) fn update(&mut self, code: Code, old: Reg, sources: &[Arg]) -> Reg {
        let new = self.new_register(old.view, None);
        self.push(code, Some(Arg::Update { old, new }), sources, Purpose::Result);
        new
    }

    /// An instruction that sets the flags for the next one.
    pub(super) fn compare(&mut self, code: Code, operands: &[Arg]) {
        self.push(code, None, operands, Purpose::Flags);
    }

    /// A store or a jump.
    pub(super) fn effect(&mut self, code: Code, operands: &[Arg]) {
        self.push(code, None, operands, Purpose::Effect);
    }

    /// Limits the last instruction to some lanes.
    pub(super) fn mask_last(&mut self, mask: Option<Reg>) {
        self.instructions.last_mut().expect("there is an instruction").mask = mask;
    }

    pub(super) fn leave_home(&mut self, reg: Reg) {
        self.push(Code::INVALID, Some(reg.into()), &[], Purpose::LeaveHome);
    }
}
