//! Hardware registers, MODE, clocks and messages.

use wavetap_isa::{Generation, HardwareField, Op, Role};

use super::control::stop;
use crate::fault::FaultKind;
use crate::lift::{Lifted, Lifter};
use crate::state::{Context, Mode, PRIVATE_APERTURE, SHARED_APERTURE, Slot, Status, Wave};

/// Both clocks follow the host's `CLOCK_MONOTONIC`, so that a runtime can relate them to its own.
#[derive(Clone, Copy)]
pub(in crate::lift) enum Clock {
    /// 1 GHz.
    Shader,
    /// 100 MHz.
    Real,
}

impl Clock {
    pub(in crate::lift) fn read(self, context: &mut Context) -> u64 {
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
    fn numbered(number: u32, lifter: &Lifter) -> Lifted<Self> {
        use Generation::{Gfx9, Gfx12};
        Ok(match (number, lifter.generation()) {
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

pub(super) fn lift(lifter: &Lifter) -> Option<Lifted> {
    let immediate = lifter.immediate(Role::Imm);
    Some(match lifter.inst.op() {
        Op::SGetregB32 => get(lifter),
        Op::SSetregB32 => set(lifter, Role::Src0),
        Op::SSetregImm32B32 => set(lifter, Role::Constant),
        Op::SRoundMode => change(lifter, Role::Src0, move |wave, _| replace(&mut wave.mode.0, 0xf, immediate)),
        Op::SDenormMode => change(lifter, Role::Src0, move |wave, _| replace(&mut wave.mode.0, 0xf0, immediate << 4)),
        Op::SSetvskip => change(lifter, Role::Src0, |wave, [bits, bit]| {
            replace(&mut wave.mode.0, Mode::VSKIP, bits.wrapping_shr(bit) << 28)
        }),
        Op::SSetGprIdxOn => change(lifter, Role::Src0, move |wave, [index, operands]| {
            wave.mode.0 |= Mode::GPR_INDEXING;
            replace(&mut wave.scalars[Slot::M0], 0xf0ff, (operands | immediate) << 12 | index & 0xff);
        }),
        Op::SSetGprIdxOff => change(lifter, Role::Src0, |wave, _| wave.mode.0 &= !Mode::GPR_INDEXING),
        Op::SSetGprIdxIdx => {
            change(lifter, Role::Src0, |wave, [index, _]| replace(&mut wave.scalars[Slot::M0], 0xff, index))
        }
        Op::SSetGprIdxMode => {
            change(lifter, Role::Src0, move |wave, _| replace(&mut wave.scalars[Slot::M0], 0xf000, immediate << 12))
        }
        // Every wave has room for all registers.
        Op::SAllocVgpr => change(lifter, Role::Src0, |wave, _| wave.scalars[Slot::SCC] = 1),
        Op::SSendmsg => send(lifter, immediate),
        Op::SSendmsghalt => send(lifter, immediate).map(|()| stop(lifter, Status::Halted)),
        Op::SSendmsgRtnB32 | Op::SSendmsgRtnB64 => ask(lifter, immediate | lifter.immediate(Role::Src0)),
        _ => return None,
    })
}

fn replace(word: &mut u32, mask: u32, value: u32) {
    *word = *word & !mask | value & mask;
}

/// Changes state that later instructions are lifted for, given the values of two sources.
fn change(lifter: &Lifter, first: Role, function: impl Fn(&mut Wave, [u32; 2]) + Send + Sync + 'static) -> Lifted {
    lifter.ir.routine(&[lifter.scalar(first), lifter.scalar(Role::Src1)], move |wave, _, sources| {
        function(wave, sources.map(|source| source as u32));
        Ok(0)
    });
    lifter.end_with_new_mode();
    Ok(())
}

/// The register that the instruction names, and the position and mask of the bits in it.
fn field(lifter: &Lifter) -> Lifted<(Register, u32, u32)> {
    let HardwareField { register, offset, width } = HardwareField::from_immediate(lifter.immediate(Role::Imm));
    Ok((Register::numbered(register.0, lifter)?, offset, u32::MAX >> (32 - width) << offset))
}

fn get(lifter: &Lifter) -> Lifted {
    let (register, shift, mask) = field(lifter)?;
    let whole = lifter.ir.routine(&[], move |wave, context, _| Ok(register.read(wave, context).into()));
    lifter.put_scalar(Role::Dst, (whole & u64::from(mask)) >> u64::from(shift));
    Ok(())
}

fn set(lifter: &Lifter, source: Role) -> Lifted {
    let (register, shift, mut mask) = field(lifter)?;
    let generation = lifter.generation();
    if matches!(register, Register::Mode) {
        mask &= Mode::writable_bits(generation);
    }
    change(lifter, source, move |wave, [value, _]| {
        let word = match register {
            Register::Mode => &mut wave.mode.0,
            Register::TrapStatus => &mut wave.trap_status,
            Register::FlatScratch(dword) if generation == Generation::Gfx10 => {
                &mut wave.scalars[Slot::FLAT_SCRATCH.plus(dword)]
            }
            // The rest ignore a write from outside the trap handler.
            _ => return,
        };
        replace(word, mask, value << shift);
    })
}

fn send(lifter: &Lifter, message: u32) -> Lifted {
    let new_numbering = lifter.generation() >= Generation::Gfx11;
    match (message & if new_numbering { 0xff } else { 0xf }, new_numbering) {
        (1, _) => {
            lifter.ir.routine(&[], |wave, context, _| {
                context.changed = true;
                context.host.interrupt(wave.scalars[Slot::M0]);
                Ok(0)
            });
        }
        // MSG_DEALLOC_VGPRS
        (3, true) => {}
        // MSG_GET_DOORBELL answers in EXEC.
        (10, false) => {
            let doorbell = lifter.ir.routine(&[], |_, context, _| Ok(context.host.doorbell().into()));
            lifter.put_slot(Slot::EXEC, doorbell.low());
        }
        _ => return Err(FaultKind::Unsupported("this message")),
    }
    Ok(())
}

fn ask(lifter: &Lifter, message: u32) -> Lifted {
    let answer: fn(&mut Context) -> u64 = match message & 0xff {
        0x80 => |context| context.host.doorbell().into(),
        0x81 => |context| context.dispatch_id,
        0x83 => |context| Clock::Real.read(context),
        // There is no trap handler to give the addresses of, and one shader engine.
        0x82 | 0x85..=0x87 => |_| 0,
        _ => return Err(FaultKind::Unsupported("this message")),
    };
    lifter.put_scalar(Role::Dst, lifter.ir.routine(&[], move |_, context, _| Ok(answer(context))));
    Ok(())
}
