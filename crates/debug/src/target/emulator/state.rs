//! Reads and writes registers and memory on the emulator. Registers have the names and the order that amd-dbgapi uses.

use wavetap_emu::debug::Register as Scalar;
use wavetap_emu::{Memory, Wave};
use wavetap_isa::{Chip, Generation};

use super::Emulator;
use crate::error::command_error;
use crate::target::{Address, Lane, Register, Space, State, WaveId};
use crate::{Error, Result};

/// The trap temporary registers that amd-dbgapi shows.
const TTMPS: [u8; 9] = [4, 5, 6, 7, 8, 9, 10, 11, 13];

fn sgpr_count(wave: &Wave, chip: Chip) -> u32 {
    if chip.generation() == Generation::Gfx9 { wave.sgpr_count().next_multiple_of(16).min(102) } else { 106 }
}

/// The registers that are listed after the VGPRs, AGPRs and SGPRs, each with its size in bytes.
fn special_registers(wave: &Wave, chip: Chip) -> impl Iterator<Item = (Register, Scalar, usize)> {
    let (generation, mask) = (chip.generation(), wave.size().lanes() as usize / 8);
    let named = [
        Some(("m0", Scalar::M0, 4)),
        Some(("pc", Scalar::Pc, 8)),
        Some(("mode", Scalar::Mode, 4)),
        (generation < Generation::Gfx12).then_some(("trapsts", Scalar::TrapStatus, 4)),
        (generation == Generation::Gfx9).then_some(("xnack_mask", Scalar::XnackMask, 8)),
        Some((if generation < Generation::Gfx12 { "flat_scratch" } else { "scratch_base" }, Scalar::FlatScratch, 8)),
        Some(("status", Scalar::Status, 4)),
        Some(("exec", Scalar::Exec, mask)),
        Some(("vcc", Scalar::Vcc, mask)),
    ];
    let ttmps = TTMPS.into_iter().map(|number| (Register::named(&format!("ttmp{number}")), Scalar::Ttmp(number), 4));
    ttmps.chain(named.into_iter().flatten().map(|(name, scalar, size)| (Register::named(name), scalar, size)))
}

/// Where the emulator stores one of a wave's registers.
enum RegisterSlot<'a> {
    Lanes(&'a mut [u32]),
    Scalar(&'a mut Wave, Scalar, usize),
}

impl<'a> RegisterSlot<'a> {
    fn of(wave: &'a mut Wave, chip: Chip, register: &Register) -> Result<Self> {
        let slot = match *register {
            Register::Vector(number) if u32::from(number) < wave.vgpr_count() => Self::Lanes(wave.vgpr_mut(number)),
            Register::Accumulator(number) if u32::from(number) < wave.agpr_count() => {
                Self::Lanes(wave.agpr_mut(number))
            }
            Register::Scalar(number) if u32::from(number) < sgpr_count(wave, chip) => {
                Self::Scalar(wave, Scalar::Sgpr(number), 4)
            }
            _ => {
                let found = special_registers(wave, chip).find(|(name, ..)| name == register);
                let (_, scalar, size) =
                    found.ok_or_else(|| command_error!("This wave has no register ${register}."))?;
                Self::Scalar(wave, scalar, size)
            }
        };
        Ok(slot)
    }

    fn bytes(&self) -> Vec<u8> {
        match self {
            Self::Lanes(lanes) => lanes.iter().flat_map(|lane| lane.to_le_bytes()).collect(),
            Self::Scalar(wave, scalar, size) => wave.register(*scalar).to_le_bytes()[..*size].into(),
        }
    }

    /// Writes the register. Returns `None` if `bytes` has the wrong size.
    fn set(self, bytes: &[u8]) -> Option<()> {
        match self {
            Self::Lanes(lanes) if bytes.len() == size_of_val(lanes) => {
                lanes.iter_mut().zip(bytes.as_chunks().0).for_each(|(lane, new)| *lane = u32::from_le_bytes(*new));
            }
            Self::Scalar(wave, scalar, size) if bytes.len() == size => {
                let mut value = wave.register(scalar).to_le_bytes();
                value[..size].copy_from_slice(bytes);
                wave.set_register(scalar, u64::from_le_bytes(value));
            }
            _ => return None,
        }
        Some(())
    }
}

/// The debugger's buffer in a read (`Into`) or a write (`From`).
enum Buffer<'a> {
    Into(&'a mut [u8]),
    From(&'a [u8]),
}

impl Buffer<'_> {
    fn len(&self) -> usize {
        match self {
            Self::Into(bytes) => bytes.len(),
            Self::From(bytes) => bytes.len(),
        }
    }

    /// Copies between the buffer and `memory`. `offset_of` maps an index in the buffer to an offset in `memory`. The
    /// error is the index of the first byte that is out of range.
    fn copy(&mut self, memory: &mut [u8], offset_of: impl Fn(u64) -> Option<u64>) -> Result<(), usize> {
        (0..self.len()).try_for_each(|index| {
            let byte = offset_of(index as u64).and_then(|at| memory.get_mut(usize::try_from(at).ok()?)).ok_or(index)?;
            match self {
                Self::Into(bytes) => bytes[index] = *byte,
                Self::From(bytes) => *byte = bytes[index],
            }
            Ok(())
        })
    }

    /// Like [`Self::copy`], for global memory. The bytes may span several adjacent mappings.
    fn copy_global(&mut self, memory: &Memory, start: u64) -> Result<(), usize> {
        let mut done = 0;
        while done < self.len() {
            let address = start.wrapping_add(done as u64);
            let left = memory.range_at(address).ok_or(done)?.end - address;
            let piece = done..done + left.min((self.len() - done) as u64) as usize;
            let copied = match self {
                Self::Into(bytes) => memory.read(address, &mut bytes[piece.clone()]),
                Self::From(bytes) => memory.write(address, &bytes[piece.clone()]),
            };
            done = copied.map(|()| piece.end).map_err(|_| done)?;
        }
        Ok(())
    }
}

impl Emulator {
    fn transfer(&self, address: Address, lane: Option<Lane>, mut buffer: Buffer) -> Result<()> {
        // The apertures of LDS and private memory exist only for a lane.
        let Address { space, offset: start } = if lane.is_some() { address.specific() } else { address };
        let mut gpu = self.gpu.borrow_mut();
        let copied = match (space, lane) {
            (Space::Global | Space::Generic, _) => {
                let range = start..start.saturating_add(buffer.len() as u64);
                self.breakpoints.while_removed(range, || buffer.copy_global(gpu.memory(), start))?
            }
            (_, None) => return Err(command_error!("Accessing {address} needs a wave. Select one with `thread`.")),
            (Space::Local, Some(lane)) => {
                gpu.with_wave(lane.wave, |_, lds| buffer.copy(lds, |index| start.checked_add(index)))?
            }
            (Space::Private, Some(lane)) => gpu.with_wave(lane.wave, |wave, _| {
                let (lanes, lane) = (u64::from(wave.size().lanes()), u64::from(lane.index));
                buffer.copy(wave.scratch_mut(), |index| {
                    let offset = start.checked_add(index).filter(|&offset| offset >> 32 == 0 && lane < lanes)?;
                    Some((offset / 4 * lanes + lane) * 4 + offset % 4)
                })
            })?,
        };
        copied.map_err(|index| Error::Memory(address.plus(index as u64).to_string()))
    }

    fn with_register<T>(&self, wave: WaveId, register: &Register, work: impl FnOnce(RegisterSlot) -> T) -> Result<T> {
        self.gpu.borrow_mut().with_wave(wave, |wave, _| RegisterSlot::of(wave, self.chip, register).map(work))?
    }
}

impl State for Emulator {
    fn registers(&self, wave: WaveId) -> Result<Vec<Register>> {
        self.gpu.borrow_mut().with_wave(wave, |wave, _| {
            let numbered = |count: u32, name: fn(u8) -> Register| (0..=u8::MAX).take(count as usize).map(name);
            (numbered(wave.vgpr_count(), Register::Vector))
                .chain(numbered(wave.agpr_count(), Register::Accumulator))
                .chain(numbered(sgpr_count(wave, self.chip), Register::Scalar))
                .chain(special_registers(wave, self.chip).map(|(name, ..)| name))
                .collect()
        })
    }

    fn register(&self, wave: WaveId, register: &Register) -> Result<Vec<u8>> {
        self.with_register(wave, register, |slot| slot.bytes())
    }

    fn set_register(&self, wave: WaveId, register: &Register, bytes: &[u8]) -> Result<()> {
        let done = self.with_register(wave, register, |slot| slot.set(bytes))?;
        done.ok_or_else(|| command_error!("${register} does not have {} bytes.", bytes.len()))
    }

    fn read(&self, address: Address, lane: Option<Lane>, bytes: &mut [u8]) -> Result<()> {
        self.transfer(address, lane, Buffer::Into(bytes))
    }

    fn write(&self, address: Address, lane: Option<Lane>, bytes: &[u8]) -> Result<()> {
        self.transfer(address, lane, Buffer::From(bytes))
    }
}
