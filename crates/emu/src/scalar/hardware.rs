//! Hardware registers, MODE, clocks and messages.

use wavetap_isa::{Generation, HardwareField, Op, Role};

use super::control::set_status;
use crate::code::{Lowered, Lowering, Scalar, Step};
use crate::device::Context;
use crate::fault::FaultKind;
use crate::memory::{PRIVATE_APERTURE, SHARED_APERTURE};
use crate::wave::{Mode, Slot, Status, Wave};

/// Both clocks follow the host's `CLOCK_MONOTONIC`, so that a runtime can relate them to its own.
#[derive(Clone, Copy)]
pub(crate) enum Clock {
    /// 1 GHz.
    Shader,
    /// 100 MHz.
    Real,
}

impl Clock {
    pub(crate) fn read(self, context: &mut Context) -> u64 {
        context.changed = true;
        let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `now` is a valid place for the result.
        unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut now) };
        let nanoseconds = now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64;
        match self {
            Self::Shader => nanoseconds,
            Self::Real => nanoseconds / 10,
        }
    }
}

/// A register that `s_getreg` reads.
#[derive(Clone, Copy)]
enum Register {
    Mode,
    Status,
    /// gfx12's STATE_PRIV, of which only SCC is kept.
    State,
    TrapStatus,
    /// Every wave is on the first SIMD of the first compute unit, so only the wave's slot is not zero.
    WaveId,
    Apertures,
    FlatScratch(usize),
    Cycles {
        shift: u32,
        mask: u32,
    },
    Zero,
}

impl Register {
    fn numbered(number: u32, code: &Lowering) -> Lowered<Self> {
        use Generation::{Gfx9, Gfx12};
        Ok(match (number, code.generation()) {
            (1, _) => Self::Mode,
            (2, _) => Self::Status,
            (4, Gfx12) => Self::State,
            (3, _) | (18, Gfx12) => Self::TrapStatus,
            (4, _) => Self::WaveId,
            (15, Gfx12) | (20..=24, Gfx9) => Self::Zero,
            (15, _) => Self::Apertures,
            (20 | 21, _) => Self::FlatScratch(number as usize - 20),
            (23, _) => Self::WaveId,
            (29 | 30, Gfx12) => Self::Cycles { shift: 32 * (number - 29), mask: u32::MAX },
            (29, _) => Self::Cycles { shift: 0, mask: 0xf_ffff },
            (5..=28, _) => Self::Zero,
            _ => return Err(FaultKind::Unsupported("this hardware register")),
        })
    }

    fn read(self, wave: &Wave, context: &mut Context) -> u32 {
        match self {
            Self::Mode => wave.mode.0,
            Self::Status => wave.status_register(),
            Self::State => wave.scalars[Slot::SCC] << 9,
            Self::TrapStatus => wave.trap_status,
            Self::WaveId => wave.index % 16,
            Self::Apertures => (SHARED_APERTURE >> 32 | PRIVATE_APERTURE >> 48) as u32,
            Self::FlatScratch(dword) => wave.scalars[Slot::FLAT_SCRATCH.plus(dword)],
            Self::Cycles { shift, mask } => (Clock::Shader.read(context) >> shift) as u32 & mask,
            Self::Zero => 0,
        }
    }
}

pub(super) fn lower(code: &mut Lowering) -> Option<Lowered> {
    let immediate = code.immediate(Role::Imm);
    Some(match code.inst.op() {
        Op::SGetregB32 => get(code),
        Op::SSetregB32 => set(code, Role::Src0),
        Op::SSetregImm32B32 => set(code, Role::Constant),
        Op::SRoundMode => change(code, move |wave, _| replace(&mut wave.mode.0, 0xf, immediate)),
        Op::SDenormMode => change(code, move |wave, _| replace(&mut wave.mode.0, 0xf0, immediate << 4)),
        Op::SSetvskip => {
            change(code, |wave, [bits, bit]| replace(&mut wave.mode.0, Mode::VSKIP, bits.wrapping_shr(bit) << 28))
        }
        Op::SSetGprIdxOn => change(code, move |wave, [index, operands]| {
            wave.mode.0 |= Mode::GPR_INDEXING;
            replace(&mut wave.scalars[Slot::M0], 0xf0ff, (operands | immediate) << 12 | index & 0xff);
        }),
        Op::SSetGprIdxOff => change(code, |wave, _| wave.mode.0 &= !Mode::GPR_INDEXING),
        Op::SSetGprIdxIdx => change(code, |wave, [index, _]| replace(&mut wave.scalars[Slot::M0], 0xff, index)),
        Op::SSetGprIdxMode => {
            change(code, move |wave, _| replace(&mut wave.scalars[Slot::M0], 0xf000, immediate << 12))
        }
        // Every wave has room for all registers.
        Op::SAllocVgpr => change(code, |wave, _| wave.scalars[Slot::SCC] = 1),
        Op::SSendmsg => send(code, immediate),
        Op::SSendmsghalt => send(code, immediate).and_then(|()| set_status(code, Status::Halted)),
        Op::SSendmsgRtnB32 | Op::SSendmsgRtnB64 => ask(code, immediate | code.immediate(Role::Src0)),
        _ => return None,
    })
}

fn replace(word: &mut u32, mask: u32, value: u32) {
    *word = *word & !mask | value & mask;
}

/// Changes state that later instructions are lowered for, given the values of the two sources.
fn change(code: &mut Lowering, function: impl Fn(&mut Wave, [u32; 2]) + Send + Sync + 'static) -> Lowered {
    let sources = [code.scalar(Role::Src0)?, code.scalar(Role::Src1)?];
    code.ends_block = true;
    code.push(Step::new(move |wave, _| {
        function(wave, sources.map(|source| source.read(wave) as u32));
        Ok(())
    }));
    Ok(())
}

/// The register that the instruction names, and the position and mask of the bits in it.
fn field(code: &Lowering) -> Lowered<(Register, u32, u32)> {
    let HardwareField { register, offset, width } = HardwareField::from_immediate(code.immediate(Role::Imm));
    Ok((Register::numbered(register.0, code)?, offset, u32::MAX >> (32 - width) << offset))
}

fn get(code: &mut Lowering) -> Lowered {
    let ((register, shift, mask), destination) = (field(code)?, code.scalar_destination(Role::Dst)?);
    code.push(Step::new(move |wave, context| {
        let value = (register.read(wave, context) & mask) >> shift;
        destination.write(wave, value.into());
        Ok(())
    }));
    Ok(())
}

fn set(code: &mut Lowering, source: Role) -> Lowered {
    let ((register, shift, mut mask), value) = (field(code)?, code.scalar(source)?);
    let generation = code.generation();
    if matches!(register, Register::Mode) {
        mask &= Mode::writable_bits(generation);
    }
    change(code, move |wave, _| {
        let value = (Scalar::read(value, wave) as u32) << shift;
        let word = match register {
            Register::Mode => &mut wave.mode.0,
            Register::TrapStatus => &mut wave.trap_status,
            Register::FlatScratch(dword) if generation == Generation::Gfx10 => {
                &mut wave.scalars[Slot::FLAT_SCRATCH.plus(dword)]
            }
            // The rest ignore a write from outside the trap handler.
            _ => return,
        };
        replace(word, mask, value);
    })
}

fn send(code: &mut Lowering, message: u32) -> Lowered {
    let new_numbering = code.generation() >= Generation::Gfx11;
    match (message & if new_numbering { 0xff } else { 0xf }, new_numbering) {
        (1, _) => code.push(Step::new(|wave, context| {
            context.changed = true;
            context.host.interrupt(wave.scalars[Slot::M0]);
            Ok(())
        })),
        // MSG_DEALLOC_VGPRS
        (3, true) => {}
        // MSG_GET_DOORBELL answers in EXEC.
        (10, false) => {
            code.ends_block = true;
            code.push(Step::new(|wave, context| {
                wave.scalars[Slot::EXEC] = context.host.doorbell();
                Ok(())
            }));
        }
        _ => return Err(FaultKind::Unsupported("this message")),
    }
    Ok(())
}

fn ask(code: &mut Lowering, message: u32) -> Lowered {
    let answer: fn(&mut Context) -> u64 = match message & 0xff {
        0x80 => |context| context.host.doorbell().into(),
        0x81 => |context| context.dispatch.id,
        0x83 => |context| Clock::Real.read(context),
        // There is no trap handler to give the addresses of, and one shader engine.
        0x82 | 0x85..=0x87 => |_| 0,
        _ => return Err(FaultKind::Unsupported("this message")),
    };
    let destination = code.scalar_destination(Role::Dst)?;
    code.push(Step::new(move |wave, context| {
        destination.write(wave, answer(context));
        Ok(())
    }));
    Ok(())
}
