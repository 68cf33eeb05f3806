//! PM4, the command processor's own language. A compute queue can consist of it, and AQL can call a buffer of it.
//!
//! There are no caches to flush, and each dispatch ends before the next packet starts. So many packets have no effect.

use std::sync::atomic::Ordering;

use wavetap_emu::{ComputeRegisters, Dispatch};
use wavetap_isa::{Generation, WaveSize};

use super::{Comparison, Queue, Stop, bits, join, kernel};
use crate::abi::Exception;
use crate::memory::PageFault;
use crate::os::{gpu_clock, lock};

mod op {
    pub const NOP: u8 = 0x10;
    pub const DISPATCH_DIRECT: u8 = 0x15;
    pub const PRED_EXEC: u8 = 0x23;
    pub const WRITE_DATA: u8 = 0x37;
    pub const WAIT_REG_MEM: u8 = 0x3c;
    pub const INDIRECT_BUFFER: u8 = 0x3f;
    pub const EVENT_WRITE: u8 = 0x46;
    pub const RELEASE_MEM: u8 = 0x49;
    pub const ACQUIRE_MEM: u8 = 0x58;
    pub const SET_SH_REG: u8 = 0x76;
}

/// The `COMPUTE_*` registers, by their distance from the first of them.
mod register {
    /// Where `SET_SH_REG` has the first.
    pub const FIRST: u32 = 0x200;
    pub const COUNT: usize = 0x80;

    pub const START_X: usize = 0x04;
    pub const NUM_THREAD_X: usize = 0x07;
    pub const PGM_LO: usize = 0x0c;
    pub const PGM_RSRC1: usize = 0x12;
    pub const PGM_RSRC2: usize = 0x13;
    pub const TMPRING_SIZE: usize = 0x18;
    pub const PGM_RSRC3_OF_GFX10: usize = 0x28;
    pub const PGM_RSRC3_OF_GFX9: usize = 0x2d;
    pub const USER_DATA_0: usize = 0x40;
}

/// Bits of `COMPUTE_DISPATCH_INITIATOR`.
mod initiator {
    pub const PARTIAL_WORKGROUPS: u32 = 1 << 1;
    pub const FORCE_START_AT_ZERO: u32 = 1 << 2;
    pub const COUNTS_WORK_ITEMS: u32 = 1 << 5;
    pub const WAVE32: u32 = 1 << 15;
}

/// A ring can call a buffer, and that one more.
const MAX_DEPTH: u32 = 2;

/// The values that packets have set. They last as long as the queue.
pub(super) struct Registers([u32; register::COUNT]);

impl Default for Registers {
    fn default() -> Self {
        Self([0; register::COUNT])
    }
}

/// The pointers of a PM4 ring count dwords, and a packet can wrap around its end.
pub(super) fn run_packet(queue: &Queue) -> Result<(), Stop> {
    let dwords = run(queue, &|index| queue.ring(queue.read().wrapping_add(index).wrapping_mul(4)), 0)?;
    Ok(queue.advance(dwords)?)
}

/// Runs the buffer that the body of an `INDIRECT_BUFFER` packet names. `depth` counts the buffers around that packet.
pub(super) fn run_buffer(queue: &Queue, [low, high, control]: [u32; 3], depth: u32) -> Result<(), Stop> {
    if depth == MAX_DEPTH {
        return Err(queue.invalid(Exception::UnsupportedPacket, format_args!("PM4 buffers are nested too deeply")));
    }
    let (start, mut done) = (join(low & !3, high & 0xffff), 0);
    while done < bits(control, 0, 20) {
        if queue.is_closed() {
            return Err(Stop::Closed);
        }
        done += run(queue, &|index| start + 4 * (done + index), depth + 1)?;
    }
    Ok(())
}

/// Runs the packet whose dwords lie at `address(0)` and so on. Returns how many dwords to go on by.
fn run(queue: &Queue, address: &dyn Fn(u64) -> u64, depth: u32) -> Result<u64, Stop> {
    const ONLY_A_HEADER: u64 = 0x3fff;

    let header: u32 = queue.space().read(address(0))?;
    let (opcode, count) = ((header >> 8) as u8, bits(header, 16, 14));
    match (header >> 30, opcode) {
        (2, _) => return Ok(1),
        (3, op::NOP) => return Ok(if count == ONLY_A_HEADER { 1 } else { count + 2 }),
        (3, _) => {}
        _ => {
            let problem = format_args!("{header:#010x} is not the header of a PM4 packet");
            return Err(queue.invalid(Exception::UnsupportedPacket, problem));
        }
    }
    let body = (1..count + 2).map(|index| queue.space().read(address(index))).collect::<Result<Vec<u32>, _>>()?;
    let unsupported = |what: &str| {
        queue.unsupported(Exception::UnsupportedPacket, format_args!("the PM4 packet with opcode {opcode:#04x}{what}"))
    };
    match (opcode, &*body) {
        (op::ACQUIRE_MEM, _) | (op::EVENT_WRITE, [_]) => {}
        // The packet has a bit for each die that is to run the next dwords, and the virtual GPU has one die.
        (op::PRED_EXEC, &[control]) if control >> 24 & 1 == 0 => return Ok(2 + bits(control, 0, 14)),
        (op::PRED_EXEC, [_]) => {}
        (op::INDIRECT_BUFFER, &[low, high, control]) if control >> 20 & 1 == 0 => {
            run_buffer(queue, [low, high, control], depth)?;
        }
        (op::SET_SH_REG, [first, values @ ..]) => {
            let registers = &mut lock(&queue.registers).0;
            let place = (first & 0xffff).checked_sub(register::FIRST).map(|first| first as usize);
            let place = place.and_then(|first| registers.get_mut(first..first + values.len()));
            place.ok_or_else(|| unsupported(&format!(" for register {first:#x}")))?.copy_from_slice(values);
        }
        (op::DISPATCH_DIRECT, &[x, y, z, flags]) => {
            let dispatch = dispatch(queue, [x, y, z], flags).map_err(unsupported)?;
            kernel::run(queue, dispatch)?;
        }
        // Without bit 4 the packet waits for a register, which is how the host data path is flushed.
        (op::WAIT_REG_MEM, &[control, ..]) if control >> 4 & 1 == 0 => {}
        (op::WAIT_REG_MEM, &[control, low, high, wanted, mask, _]) if control >> 6 & 3 == 0 => {
            queue.poll(join(low & !3, high), mask, Comparison(control & 7), wanted)?;
        }
        (op::RELEASE_MEM, &[_, control, low, high, data_low, data_high, ..]) if control >> 29 <= 3 => {
            release(queue, control, join(low & !3, high), join(data_low, data_high))?;
        }
        // These two destinations are memory, and without bit 16 the address moves on.
        (op::WRITE_DATA, &[control, low, high, ref data @ ..]) if matches!(control & 0x1_0f00, 0x200 | 0x500) => {
            queue.write_words(join(low & !3, high), data)?;
        }
        _ => return Err(unsupported(&format!(" (header {header:#010x}, first word {:#x})", body[0]))),
    }
    Ok(count + 2)
}

fn release(queue: &Queue, control: u32, address: u64, data: u64) -> Result<(), PageFault> {
    match control >> 29 {
        0 => {}
        1 => queue.space().u32_at(address)?.store(data as u32, Ordering::SeqCst),
        2 => queue.space().u64_at(address)?.store(data, Ordering::SeqCst),
        _ => queue.space().u64_at(address)?.store(gpu_clock(), Ordering::SeqCst),
    }
    queue.machine.changes.announce();
    // The others ask for no interrupt.
    if !matches!(control >> 24 & 7, 0 | 3) {
        queue.machine.events.interrupt();
    }
    Ok(())
}

/// What the registers ask for. An error names what is not implemented.
fn dispatch(queue: &Queue, counts: [u32; 3], flags: u32) -> Result<Dispatch, &'static str> {
    let (chip, registers) = (queue.machine.config.target.chip(), lock(&queue.registers).0);
    let is_gfx9 = chip.generation() == Generation::Gfx9;
    let resources = [
        registers[register::PGM_RSRC1],
        registers[register::PGM_RSRC2],
        registers[if is_gfx9 { register::PGM_RSRC3_OF_GFX9 } else { register::PGM_RSRC3_OF_GFX10 }],
    ];
    let has_scratch = resources[1] & 1 != 0;
    if flags & initiator::FORCE_START_AT_ZERO == 0 && registers[register::START_X..][..3] != [0; 3] {
        return Err(" for a grid that does not start at zero");
    } else if flags & initiator::PARTIAL_WORKGROUPS != 0 {
        return Err(" with partial workgroups");
    } else if has_scratch && !chip.has_architected_flat_scratch() {
        return Err(" with scratch, on this chip");
    }
    let block: [u16; 3] = std::array::from_fn(|axis| registers[register::NUM_THREAD_X + axis] as u16);
    let mut grid = counts;
    if flags & initiator::COUNTS_WORK_ITEMS == 0 {
        for (count, size) in grid.iter_mut().zip(block) {
            *count = count.checked_mul(size.into()).ok_or(" for 2^32 or more work-items in one dimension")?;
        }
    }
    let entry = join(registers[register::PGM_LO], registers[register::PGM_LO + 1] & 0xff) << 8;
    let wave_size = if !is_gfx9 && flags & initiator::WAVE32 != 0 { WaveSize::Wave32 } else { WaveSize::Wave64 };
    let user_data = std::array::from_fn(|index| registers[register::USER_DATA_0 + index]);
    let scratch_unit = if chip.generation() >= Generation::Gfx11 { 256 } else { 1024 };
    let wave_scratch = bits(registers[register::TMPRING_SIZE], 12, 18) as u32 * scratch_unit;

    let mut dispatch = Dispatch::new(entry, grid, block);
    dispatch.registers = Some(ComputeRegisters { resources, wave_size, user_data });
    // More than a workgroup can have is of no use to it, and tinygrad counts gfx950's LDS in the older, smaller unit.
    dispatch.lds_size = (bits(resources[1], 15, 9) as u32 * chip.lds_granule()).min(chip.max_lds());
    dispatch.scratch_size = if has_scratch { wave_scratch / wave_size.lanes() } else { 0 };
    Ok(dispatch)
}
