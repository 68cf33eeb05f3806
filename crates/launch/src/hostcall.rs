//! The host's side of hostcalls, with which AMD's device library asks for `printf` and for the message of an `assert`.
//!
//! A wave takes a packet from the buffer's stack of free ones, fills in a slot for each of its lanes, and pushes the
//! packet on the stack of ready ones. It then raises an interrupt through the doorbell signal, and waits until the host
//! has cleared the packet's ready flag. HIP serves the packets on a thread of its own. Here that is done in the
//! interrupt, so a wave never has to wait.
//!
//! The kernel can write all of the buffer, so nothing that is read from it is trusted.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{Ordering, fence};
use std::sync::{Arc, Mutex};

use wavetap_emu::{Device, Memory, MemoryError, Protection, lanes_of, lock};
use wavetap_runtime::printf::{self, Values};

use crate::client::Stream;

/// The offset of the only field in the buffer's header that the host changes.
const READY_STACK: u64 = 32;
/// Where the other parts of the buffer start.
const DOORBELL: u64 = 64;
const MAILBOX: u64 = 128;
const PACKET_HEADERS: u64 = 192;

/// A packet's header has the next packet, the mask of lanes, and then the service and the ready flag in 32 bits each.
const PACKET_HEADER_SIZE: u64 = 24;
const READY_FLAG: u64 = 20;
const SLOT_SIZE: u64 = 64;
const PAYLOAD_SIZE: u64 = 64 * SLOT_SIZE;
const PRINTF_SERVICE: u32 = 2;

/// A message is sent in parts, each of which starts with a descriptor. It has these flags, the number of words in the
/// part, and from bit 8 on the number that the host has given to the message.
const FIRST_PART: u64 = 1;
const LAST_PART: u64 = 2;
/// All unfinished messages together can have this many bytes. Parts beyond that are dropped.
const MAX_UNFINISHED_BYTES: usize = 1 << 28;

/// A hostcall buffer in the GPU's memory.
pub(crate) struct Hostcalls {
    memory: Arc<Memory>,
    address: u64,
    /// A power of two. A wave holds at most one packet, and does not check whether any is left.
    packets: u64,
    messages: Mutex<Messages>,
}

#[derive(Default)]
struct Messages {
    unfinished: HashMap<u64, Vec<u8>>,
    unfinished_bytes: usize,
    next_number: u64,
}

impl Hostcalls {
    pub(crate) fn new(device: &Device) -> Result<Self, MemoryError> {
        let (memory, packets) = (device.memory().clone(), device.options().resident_waves.next_power_of_two() as u64);
        let payloads = PACKET_HEADERS + packets * PACKET_HEADER_SIZE;
        let address = memory.allocate(payloads + packets * PAYLOAD_SIZE, Protection::ReadWrite)?;

        // The low bits of a link are a packet's index, and the others a tag. Only the end of a stack is all zeros.
        let link = |index: u64| if index < packets { packets | index } else { 0 };
        let header = [address + PACKET_HEADERS, address + payloads, address + DOORBELL, link(0), 0, packets - 1];
        memory.write(address, bytemuck::cast_slice(&header))?;
        // An `amd_signal_t`: its kind and its value, and the mailbox without which no interrupt is raised.
        memory.write(address + DOORBELL, bytemuck::cast_slice(&[1, 0, address + MAILBOX]))?;
        let free_stack: Vec<_> = (0..packets).map(|index| [link(index + 1), 0, 0]).collect();
        memory.write(address + PACKET_HEADERS, bytemuck::cast_slice(&free_stack))?;
        Ok(Self { memory, address, packets, messages: Mutex::default() })
    }

    pub(crate) fn addresses(&self) -> Range<u64> {
        self.address..self.payload(self.packets)
    }

    fn payload(&self, index: u64) -> u64 {
        self.address + PACKET_HEADERS + self.packets * PACKET_HEADER_SIZE + index * PAYLOAD_SIZE
    }

    /// Answers all packets that are ready. One for another service than `printf` comes back as it was.
    pub(crate) fn serve(&self, print: &dyn Fn(Stream, &[u8])) -> Result<(), MemoryError> {
        let messages = &mut *lock(&self.messages);
        let mut link = self.memory.exchange(self.address + READY_STACK, 0)?;
        // A kernel that has overwritten the buffer may have made the stack a ring.
        for _ in 0..self.packets {
            if link == 0 {
                break;
            }
            let index = link % self.packets;
            let header = self.address + PACKET_HEADERS + index * PACKET_HEADER_SIZE;
            let [next, lanes, service] = self.read(header)?;
            for lane in lanes_of(if service as u32 == PRINTF_SERVICE { lanes } else { 0 }) {
                let slot = self.payload(index) + lane as u64 * SLOT_SIZE;
                self.memory.write(slot, &messages.receive(self.read(slot)?, print).to_le_bytes())?;
            }
            fence(Ordering::Release);
            self.memory.write(header + READY_FLAG, &0u32.to_le_bytes())?;
            link = next;
        }
        Ok(())
    }

    fn read<const N: usize>(&self, address: u64) -> Result<[u64; N], MemoryError> {
        let mut words = [0; N];
        self.memory.read(address, bytemuck::cast_slice_mut(&mut words))?;
        Ok(words)
    }
}

impl Messages {
    /// Takes a part of a message. The answer is the descriptor for the next part or, after the last, `printf`'s result.
    fn receive(&mut self, [descriptor, words @ ..]: [u64; 8], print: &dyn Fn(Stream, &[u8])) -> u64 {
        let is_first = descriptor & FIRST_PART != 0;
        self.next_number += u64::from(is_first);
        let number = if is_first { self.next_number } else { descriptor >> 8 };
        let part: &[u8] = bytemuck::cast_slice(&words[..(descriptor >> 5 & 7) as usize]);
        if self.unfinished_bytes < MAX_UNFINISHED_BYTES && !part.is_empty() {
            self.unfinished.entry(number).or_default().extend(part);
            self.unfinished_bytes += part.len();
        }
        if descriptor & LAST_PART == 0 {
            return number << 8 | descriptor & 0xff & !FIRST_PART;
        }
        let message = self.unfinished.remove(&number).unwrap_or_default();
        self.unfinished_bytes -= message.len();
        let mut values = Words(&message);
        let stream = if values.integer() == Some(1) { Stream::Error } else { Stream::Output };
        let text = printf::format(&values.string().unwrap_or_default(), &mut values);
        print(stream, &text);
        text.len() as u64
    }
}

/// A message of `printf`: the stream, the format and the values. Each fills whole words of 8 bytes.
struct Words<'a>(&'a [u8]);

impl Values for Words<'_> {
    fn integer(&mut self) -> Option<u64> {
        self.0.split_off(..8).map(bytemuck::pod_read_unaligned)
    }

    fn float(&mut self) -> Option<f64> {
        self.integer().map(f64::from_bits)
    }

    fn string(&mut self) -> Option<Vec<u8>> {
        let length = self.0.iter().position(|&byte| byte == 0)?;
        Some(self.0.split_off(..(length + 1).next_multiple_of(8))?[..length].to_vec())
    }
}
