//! Copy queues: the packets of the SDMA engine that ROCr sends, for gfx9 and later.

use std::sync::atomic::Ordering;

use wavetap_isa::{Direction, Generation};

use super::{Comparison, Queue, Stop, bits, join};
use crate::abi::Exception;
use crate::memory::PageFault;
use crate::os::gpu_clock;

/// A packet's first two bytes: operation and sub-operation.
mod op {
    pub const NOP: [u8; 2] = [0, 0];
    pub const COPY: [u8; 2] = [1, 0];
    pub const COPY_BOX: [u8; 2] = [1, 4];
    pub const WRITE: [u8; 2] = [2, 0];
    pub const FENCE: [u8; 2] = [5, 0];
    pub const TRAP: [u8; 2] = [6, 0];
    pub const POLL: [u8; 2] = [8, 0];
    pub const ATOMIC: [u8; 2] = [10, 0];
    pub const FILL: [u8; 2] = [11, 0];
    pub const GLOBAL_TIMESTAMP: [u8; 2] = [13, 2];
    pub const FLUSH_CACHES: [u8; 2] = [17, 1];
}

const ATOMIC_ADD_64: u32 = 47;
const FILL_DWORDS: u32 = 2;

pub(super) fn run_packet(queue: &Queue) -> Result<(), Stop> {
    let space = queue.space();
    let start = queue.ring(queue.read());
    let header: u32 = space.read(start)?;
    let [operation, variant, ..] = header.to_le_bytes();

    let dwords = match [operation, variant] {
        op::NOP => 1 + bits(header, 16, 14),
        op::COPY => {
            let [_, count, _, from_low, from_high, to_low, to_high]: [u32; 7] = space.read(start)?;
            let _host_memory = space.use_host_memory();
            copy(queue, join(to_low, to_high), join(from_low, from_high), bits(count, 0, 30) + 1)?;
            7
        }
        op::COPY_BOX => {
            let wide = queue.machine.config.target.chip().generation() >= Generation::Gfx12;
            let _host_memory = space.use_host_memory();
            copy_box(queue, space.read(start)?, wide)?;
            13
        }
        op::FILL if header >> 30 == FILL_DWORDS => {
            let [_, low, high, pattern, count]: [u32; 5] = space.read(start)?;
            let (to, size) = (join(low, high), (bits(count, 0, 30) & !3) + 4);
            queue.machine.observer.transferring(Direction::Store, to..to.saturating_add(size));
            let _host_memory = space.use_host_memory();
            space.fill(to, pattern.to_le_bytes(), size)?;
            5
        }
        op::WRITE => {
            let [_, low, high, count]: [u32; 4] = space.read(start)?;
            let indices = 4..5 + bits(count, 0, 20);
            let words = indices.clone().map(|index| space.read(queue.ring(queue.read() + 4 * index)));
            queue.write_words(join(low, high), &words.collect::<Result<Vec<_>, _>>()?)?;
            indices.end
        }
        op::FENCE => {
            let [_, low, high, value]: [u32; 4] = space.read(start)?;
            space.u32_at(join(low, high))?.store(value, Ordering::SeqCst);
            queue.machine.changes.announce();
            4
        }
        op::ATOMIC if header >> 25 == ATOMIC_ADD_64 => {
            let [_, low, high, value_low, value_high]: [u32; 5] = space.read(start)?;
            space.u64_at(join(low, high))?.fetch_add(join(value_low, value_high), Ordering::SeqCst);
            queue.machine.changes.announce();
            8
        }
        op::TRAP => {
            queue.machine.events.interrupt();
            2
        }
        // Without bit 31 the packet polls a register, which is how the runtime flushes the host data path.
        op::POLL if header >> 31 == 0 => 6,
        op::POLL => {
            let [_, low, high, wanted, mask]: [u32; 5] = space.read(start)?;
            queue.poll(join(low, high), mask, Comparison(header >> 28 & 7), wanted)?;
            6
        }
        op::GLOBAL_TIMESTAMP => {
            let [_, low, high]: [u32; 3] = space.read(start)?;
            space.u64_at(join(low, high))?.store(gpu_clock(), Ordering::Relaxed);
            3
        }
        op::FLUSH_CACHES => 5,
        _ => {
            let packet = format_args!("the SDMA packet with opcode {operation}.{variant} (header {header:#010x})");
            return Err(queue.unsupported(Exception::UnsupportedPacket, packet));
        }
    };
    Ok(queue.advance(4 * dwords)?)
}

fn copy(queue: &Queue, to: u64, from: u64, size: u64) -> Result<(), PageFault> {
    for (direction, start) in [(Direction::Load, from), (Direction::Store, to)] {
        queue.machine.observer.transferring(direction, start..start.saturating_add(size));
    }
    queue.space().copy(to, from, size)
}

/// Copies a box between two pitched arrays. gfx12 has `wide` coordinates, and less room for the row pitch.
fn copy_box(queue: &Queue, packet: [u32; 13], wide: bool) -> Result<(), PageFault> {
    let (xy_bits, z_bits, row_bits, slice_bits) = if wide { (16, 14, 16, 32) } else { (14, 11, 19, 28) };
    let element = 1 << (packet[0] >> 29);
    let row_start = |side: &[u32], y: u64, z: u64| {
        let row_pitch = bits(side[3], 32 - row_bits, row_bits) + 1;
        let slice_pitch = bits(side[4], 0, slice_bits) + 1;
        let (x, y, z) = (bits(side[2], 0, xy_bits), bits(side[2], 16, xy_bits) + y, bits(side[3], 0, z_bits) + z);
        join(side[0], side[1]).wrapping_add(element * (x + y * row_pitch + z * slice_pitch))
    };
    let row_bytes = element * (bits(packet[11], 0, xy_bits) + 1);
    for z in 0..=bits(packet[12], 0, z_bits) {
        for y in 0..=bits(packet[11], 16, xy_bits) {
            copy(queue, row_start(&packet[6..11], y, z), row_start(&packet[1..6], y, z), row_bytes)?;
        }
    }
    Ok(())
}
