//! Compute queues: the packets of the HSA specification, and AMD's additions.

use std::sync::atomic::{AtomicU64, Ordering};

use wavetap_emu::Dispatch;
use zerocopy::{FromBytes, Immutable, IntoBytes, transmute};

use super::{Queue, Stop, kernel, pm4};
use crate::abi::Exception;
use crate::memory::PageFault;
use crate::os::gpu_clock;

const PACKET_BYTES: u64 = 64;

// Packet types, in the low byte of the header.
const VENDOR: u8 = 0;
const INVALID: u8 = 1;
const KERNEL_DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;
const BARRIER_OR: u8 = 5;

// Formats of a vendor packet, in its third byte.
const PM4_BUFFER: u8 = 1;
const BARRIER_VALUE: u8 = 2;

/// Every packet is eight words, of which the last is its completion signal.
type Packet = [u64; 8];

pub(super) fn run_packet(queue: &Queue) -> Result<(), Stop> {
    let space = queue.space();
    let address = queue.ring(queue.read().wrapping_mul(PACKET_BYTES));
    // The program reserves a slot before it fills it, and writes the header last.
    let header = space.u32_at(address)?;
    queue.wait_until(|| header.load(Ordering::Acquire) as u8 != INVALID)?;
    let packet: Packet = space.read(address)?;

    let start = gpu_clock();
    match packet[0].to_le_bytes() {
        [KERNEL_DISPATCH, ..] => dispatch(queue, address, &transmute!(packet))?,
        [kind @ (BARRIER_AND | BARRIER_OR), ..] => barrier(queue, &packet[1..6], kind == BARRIER_AND)?,
        [VENDOR, _, BARRIER_VALUE, ..] => barrier_value(queue, &packet)?,
        [VENDOR, _, PM4_BUFFER, ..] => {
            let [_, _, low, high, control, ..]: [u32; 16] = transmute!(packet);
            pm4::run_buffer(queue, [low, high, control], 0)?;
        }
        [VENDOR, _, format, ..] => {
            let packet = format_args!("the AQL vendor packet of format {format}");
            return Err(queue.unsupported(Exception::UnsupportedVendorPacket, packet));
        }
        [kind, ..] => {
            let problem = format_args!("an AQL packet has type {kind}, which no GPU runs");
            return Err(queue.invalid(Exception::UnsupportedPacket, problem));
        }
    }

    header.store(INVALID.into(), Ordering::Release);
    queue.advance(1)?;
    if let Some(signal) = Signal::new(queue, packet[7]) {
        signal.complete(start)?;
    }
    Ok(())
}

fn barrier(queue: &Queue, handles: &[u64], all: bool) -> Result<(), Stop> {
    let signals = handles.iter().filter_map(|&handle| Signal::new(queue, handle));
    let mut pending = signals.map(|signal| signal.value()).collect::<Result<Vec<_>, _>>()?;
    let count = pending.len();
    queue.wait_until(|| {
        // It is enough that each signal was 0 at some time.
        pending.retain(|value| value.load(Ordering::Acquire) != 0);
        pending.is_empty() || (!all && pending.len() < count)
    })
}

fn barrier_value(queue: &Queue, &[_, handle, wanted, mask, condition, ..]: &Packet) -> Result<(), Stop> {
    let holds = match condition as u32 {
        0 => i64::eq,
        1 => i64::ne,
        2 => i64::lt,
        3 => i64::ge,
        other => {
            let problem = format_args!("an AQL barrier has condition {other}, which does not exist");
            return Err(queue.invalid(Exception::UnsupportedVendorPacket, problem));
        }
    };
    let Some(signal) = Signal::new(queue, handle) else { return Ok(()) };
    let value = signal.value()?;
    queue.wait_until(|| holds(&((value.load(Ordering::Acquire) & mask) as i64), &(wanted as i64)))
}

fn dispatch(queue: &Queue, address: u64, packet: &[u8; 64]) -> Result<(), Stop> {
    if packet[2] & 3 == 0 {
        return Err(queue.invalid(Exception::InvalidDimensions, format_args!("a dispatch has no dimensions")));
    }
    let mut dispatch = Dispatch::from_packet(packet, address);
    // An `amd_queue_t` follows its read pointer with that pointer's own offset.
    let offset: u32 = queue.space().read(queue.args.read_pointer + 8)?;
    dispatch.queue = queue.args.read_pointer.wrapping_sub(offset.into());
    dispatch.id = queue.read();
    dispatch.is_cooperative = queue.is_cooperative.load(Ordering::Relaxed);
    kernel::run(queue, dispatch)
}

/// An `amd_signal_t`, whose address is the signal's handle.
struct Signal<'a> {
    queue: &'a Queue,
    address: u64,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct SignalFields {
    _kind: i64,
    value: i64,
    /// The event's slot, or 0 for a signal that is only polled.
    mailbox: u64,
    event: u32,
    _reserved: u32,
    start_time: u64,
    end_time: u64,
}

impl<'a> Signal<'a> {
    fn new(queue: &'a Queue, handle: u64) -> Option<Self> {
        (handle != 0).then_some(Self { queue, address: handle })
    }

    fn field(&self, offset: usize) -> Result<&'a AtomicU64, PageFault> {
        self.queue.space().u64_at(self.address.wrapping_add(offset as u64))
    }

    fn value(&self) -> Result<&'a AtomicU64, PageFault> {
        self.field(std::mem::offset_of!(SignalFields, value))
    }

    fn complete(&self, start: u64) -> Result<(), PageFault> {
        // Once the value has changed, the program may destroy the signal.
        let fields: SignalFields = self.queue.space().read(self.address)?;
        self.field(std::mem::offset_of!(SignalFields, start_time))?.store(start, Ordering::Relaxed);
        self.field(std::mem::offset_of!(SignalFields, end_time))?.store(gpu_clock(), Ordering::Relaxed);
        self.value()?.fetch_sub(1, Ordering::SeqCst);
        if fields.mailbox != 0 {
            let _ = self.queue.machine.events.set(fields.event);
        }
        self.queue.machine.changes.announce();
        Ok(())
    }
}
