//! Gives virtual registers host registers, and emits the instructions.
//!
//! The code is straight, so the whole future is known: when registers run out, the value that is needed last makes room.

use std::mem::offset_of;

use iced_x86::{Code, Register};

use super::assembler::{Assembler, Memory, Operand};
use super::machine::{Arg, Home, Instruction, Machine, Pointer, Purpose, Reg, View};
use super::runtime::{FRAME, Frame, HostVector, SPILL_SLOTS};

/// In place of the position of a next use.
const NEVER: u32 = u32::MAX;
/// The most registers that one instruction reads.
const MAX_READS: usize = 5;

/// The numbers of the general registers that have no fixed meaning: RAX, RCX, RDX, RSI, RDI and R8 to R11.
const GENERAL: u32 = 0b1111_1100_0111;
/// Mask register 0 cannot limit an instruction.
const MASKS: u32 = 0b1111_1110;

/// The general, vector or mask registers.
fn file_of(view: View) -> usize {
    match view {
        View::Byte | View::Dword | View::Qword => 0,
        View::Xmm | View::Ymm | View::Zmm => 1,
        View::Mask => 2,
    }
}

fn host_register(view: View, number: u8) -> Register {
    let first = match view {
        // AH to BH come between BL and SPL.
        View::Byte if number >= 4 => Register::AH,
        View::Byte => Register::AL,
        View::Dword => Register::EAX,
        View::Qword => Register::RAX,
        View::Xmm => Register::XMM0,
        View::Ymm => Register::YMM0,
        View::Zmm => Register::ZMM0,
        View::Mask => Register::K0,
    };
    first + u32::from(number)
}

/// The state of a virtual register.
#[derive(Clone, Copy)]
struct Value {
    view: View,
    home: Option<Home>,
    /// The spill slot that is its home.
    slot: Option<usize>,
    register: Option<u8>,
    next_use: u32,
}

struct Allocator<'a> {
    assembler: &'a mut Assembler,
    has_avx512: bool,
    values: Vec<Value>,
    /// For each file: the registers that exist, those that are free, and the value in each.
    usable: [u32; 3],
    free: [u32; 3],
    holders: [[u32; 32]; 3],
    /// The registers that the current instruction needs.
    locked: [u32; 3],
    free_slots: Vec<usize>,
    /// Those that become free once the current instruction has read them.
    retired_slots: Vec<usize>,
    slots_used: usize,
    position: u32,
}

/// Emits the instructions that are needed. Gives nothing if their values do not fit into the frame.
pub(super) fn emit(machine: &Machine, assembler: &mut Assembler, has_avx512: bool) -> Option<()> {
    let value = |&(view, home): &_| Value { view, home, slot: None, register: None, next_use: NEVER };
    let mut values: Vec<_> = machine.registers.iter().map(value).collect();
    // Going backwards finds the instructions that are needed, and for each register that one reads, the use after that.
    let (mut needed, mut next_is_needed) = (Vec::new(), false);
    for (position, instruction) in machine.instructions.iter().enumerate().rev() {
        next_is_needed = match instruction.purpose {
            Purpose::Result => instruction.written().is_some_and(|reg| values[reg.number as usize].next_use != NEVER),
            Purpose::Flags => next_is_needed,
            Purpose::Effect | Purpose::LeaveHome => true,
        };
        if next_is_needed {
            let mut later_uses = [NEVER; MAX_READS];
            if instruction.purpose != Purpose::LeaveHome {
                later_uses
                    .iter_mut()
                    .zip(instruction.reads())
                    .for_each(|(later, reg)| *later = values[reg.number as usize].next_use);
                instruction.reads().for_each(|reg| values[reg.number as usize].next_use = position as u32);
            }
            needed.push((position, later_uses));
        }
    }
    let usable = [GENERAL, if has_avx512 { u32::MAX } else { 0xffff }, MASKS];
    let (holders, locked, free_slots, retired_slots) = Default::default();
    let mut allocator = Allocator {
        assembler,
        has_avx512,
        values,
        usable,
        free: usable,
        holders,
        locked,
        free_slots,
        retired_slots,
        slots_used: 0,
        position: 0,
    };
    for (position, later_uses) in needed.into_iter().rev() {
        (allocator.position, allocator.locked) = (position as u32, [0; 3]);
        allocator.instruction(&machine.instructions[position], later_uses);
    }
    (allocator.slots_used <= SPILL_SLOTS).then_some(())
}

impl Allocator<'_> {
    fn value(&mut self, reg: Reg) -> &mut Value {
        &mut self.values[reg.number as usize]
    }

    fn instruction(&mut self, instruction: &Instruction, later_uses: [u32; MAX_READS]) {
        if let (Purpose::LeaveHome, Some(Arg::Read(reg))) = (instruction.purpose, instruction.args[0]) {
            if self.value(reg).next_use != NEVER && self.value(reg).slot.is_none() {
                self.fetch(reg);
                self.value(reg).home = None;
            }
            return;
        }
        for (reg, later) in instruction.reads().zip(later_uses) {
            let value = self.value(reg);
            value.next_use = later;
            if let Some(register) = value.register {
                self.locked[file_of(reg.view)] |= 1 << register;
            }
        }
        let (mut operands, mut count) = ([Operand::Byte(0); 4], 0);
        for (operand, arg) in operands.iter_mut().zip(instruction.args.iter().flatten()) {
            count += 1;
            *operand = match *arg {
                Arg::Read(reg) => self.fetch(reg).into(),
                Arg::ReadAnywhere(reg) => {
                    self.in_memory(reg, instruction.code).unwrap_or_else(|| self.fetch(reg).into())
                }
                Arg::Address(address) => {
                    let (base, index) =
                        (self.pointer(address.base), address.index.map(|(index, scale)| (self.pointer(index), scale)));
                    Memory { base, index, offset: address.offset }.into()
                }
                Arg::Fixed(operand) => operand,
                Arg::Write(_) | Arg::Update { .. } => continue,
            };
        }
        let mask = instruction.mask.map(|mask| self.fetch(mask));
        if let Some(Arg::Update { old, new }) = instruction.args[0] {
            operands[0] = self.take_over(old, new).into();
        }
        instruction.reads().for_each(|reg| self.release_if_dead(reg));
        if let Some(Arg::Write(new)) = instruction.args[0] {
            self.locked = [0; 3];
            operands[0] = host_register(new.view, self.allocate(new)).into();
        }
        self.assembler.emit(instruction.code, &operands[..count], mask);
        self.free_slots.append(&mut self.retired_slots);
    }

    fn pointer(&mut self, pointer: Pointer) -> Register {
        match pointer {
            Pointer::Fixed(register) => register,
            Pointer::Virtual(reg) => self.fetch(reg),
        }
    }

    /// The value's home, if reading it there is better than loading it: it is not needed again, or would not stay.
    fn in_memory(&mut self, reg: Reg, user: Code) -> Option<Operand> {
        let is_crowded = self.free[file_of(reg.view)] == 0;
        match *self.value(reg) {
            Value { register: None, home: Some(Home::Memory(memory)), view, next_use, .. } if view == reg.view => {
                (next_use == NEVER || is_crowded).then_some(memory.into())
            }
            Value { register: None, home: Some(Home::Broadcast(memory)), next_use: NEVER, .. } => {
                (user == Code::EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er).then_some(Operand::Broadcast(memory))
            }
            _ => None,
        }
    }

    /// The register with a value, into which it is loaded if need be.
    fn fetch(&mut self, reg: Reg) -> Register {
        let register = self.value(reg).register.unwrap_or_else(|| {
            let register = self.allocate(reg);
            self.load(reg, register);
            register
        });
        self.locked[file_of(reg.view)] |= 1 << register;
        host_register(reg.view, register)
    }

    /// A register for `new` that holds the value of `old`.
    fn take_over(&mut self, old: Reg, new: Reg) -> Register {
        let register = match *self.value(old) {
            Value { register: Some(register), next_use: NEVER, .. } => {
                (self.value(old).register, self.value(new).register) = (None, Some(register));
                self.holders[file_of(old.view)][usize::from(register)] = new.number;
                register
            }
            _ => {
                let register = self.allocate(new);
                self.load(old, register);
                register
            }
        };
        host_register(new.view, register)
    }

    /// The instructions that load and store a whole register of this view.
    fn moves(&self, view: View) -> (View, Code, Code) {
        match view {
            View::Byte | View::Dword => (View::Dword, Code::Mov_r32_rm32, Code::Mov_rm32_r32),
            View::Qword => (view, Code::Mov_r64_rm64, Code::Mov_rm64_r64),
            View::Mask => (view, Code::VEX_Kmovw_kr_km16, Code::VEX_Kmovw_m16_kr),
            _ if self.has_avx512 => (View::Zmm, Code::EVEX_Vmovups_zmm_k1z_zmmm512, Code::EVEX_Vmovups_zmmm512_k1z_zmm),
            _ => (View::Ymm, Code::VEX_Vmovups_ymm_ymmm256, Code::VEX_Vmovups_ymmm256_ymm),
        }
    }

    /// Copies a value into a register. No instruction here changes the flags.
    fn load(&mut self, reg: Reg, register: u8) {
        let value = *self.value(reg);
        let (view, load, _) = self.moves(value.view);
        let (view, code, source) = match (value.register.filter(|&own| own != register), value.home) {
            (Some(own), _) => (view, load, host_register(view, own).into()),
            (_, Some(Home::Memory(memory))) => (view, load, memory.into()),
            (_, Some(Home::Broadcast(memory))) if self.has_avx512 => {
                (view, Code::EVEX_Vpbroadcastd_zmm_k1z_xmmm32, memory.into())
            }
            (_, Some(Home::Broadcast(memory))) => (view, Code::VEX_Vpbroadcastd_ymm_xmmm32, memory.into()),
            (_, Some(Home::Constant(bits @ ..=0xffff_ffff))) => {
                (View::Dword, Code::Mov_r32_imm32, Operand::Dword(bits as u32))
            }
            (_, Some(Home::Constant(bits))) => (View::Qword, Code::Mov_r64_imm64, Operand::Qword(bits)),
            (None, None) => unreachable!("a value is in a register or has a home"),
        };
        self.assembler.emit(code, &[host_register(view, register).into(), source], None);
    }

    fn allocate(&mut self, reg: Reg) -> u8 {
        let file = file_of(reg.view);
        if self.free[file] == 0 {
            self.evict(file);
        }
        let register = self.free[file].trailing_zeros() as u8;
        self.free[file] &= !(1 << register);
        self.holders[file][usize::from(register)] = reg.number;
        self.value(reg).register = Some(register);
        register
    }

    fn evict(&mut self, file: usize) {
        let candidates = (0..32u8).filter(|register| (self.usable[file] & !self.locked[file]) >> register & 1 != 0);
        // A value that has a home costs one load, and any other also a store.
        let merit = |&register: &u8| {
            let value = &self.values[self.holders[file][usize::from(register)] as usize];
            u64::from(value.next_use - self.position) << u32::from(value.home.is_some())
        };
        let register = candidates.max_by_key(merit).expect("no instruction needs a whole file");
        let number = self.holders[file][usize::from(register)] as usize;
        if self.values[number].home.is_none() {
            let slot = self.free_slots.pop().unwrap_or(self.slots_used);
            self.slots_used = self.slots_used.max(slot + 1);
            let memory = Memory::at(FRAME, offset_of!(Frame, spills) + slot * size_of::<HostVector>());
            let (view, _, store) = self.moves(self.values[number].view);
            self.assembler.emit(store, &[memory.into(), host_register(view, register).into()], None);
            (self.values[number].home, self.values[number].slot) = (Some(Home::Memory(memory)), Some(slot));
        }
        self.values[number].register = None;
        self.free[file] |= 1 << register;
    }

    fn release_if_dead(&mut self, reg: Reg) {
        let value = self.value(reg);
        if value.next_use == NEVER {
            let (register, slot) = (value.register.take(), value.slot.take());
            register.into_iter().for_each(|register| self.free[file_of(reg.view)] |= 1 << register);
            self.retired_slots.extend(slot);
        }
    }
}
