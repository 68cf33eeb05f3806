//! The host's end of the ring buffer through which probes send records. `wavetap.h` has the GPU's end, and describes
//! the layout.

use std::io::{self, Write};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use wavetap_object::CodeObject;

/// The C header with which a probe emits records.
pub const HEADER: &str = include_str!("../include/wavetap.h");

/// `struct wavetap_ring`.
#[repr(C)]
struct Ring {
    reserved: AtomicU64,
    device_padding: [AtomicU64; 15],
    consumed: AtomicU64,
    capacity: AtomicU64,
    counter_offset: AtomicU64,
    host_padding: [AtomicU64; 13],
}

/// The bytes of records that a channel holds before its writers must wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Capacity(u32);

impl Capacity {
    /// The smallest power of two that holds one batch: its length, and the largest record from each of 64 lanes.
    const MIN: u32 = 32 << 10;
    const MAX: u32 = 1 << 30;

    /// The bytes of memory that [`Channel::new`] needs.
    pub fn footprint(self) -> usize {
        size_of::<Ring>() + self.0 as usize
    }
}

impl Default for Capacity {
    fn default() -> Self {
        Self(1 << 20)
    }
}

impl std::fmt::Display for Capacity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl std::str::FromStr for Capacity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let fits = |bytes: &u32| bytes.is_power_of_two() && (Self::MIN..=Self::MAX).contains(bytes);
        let bytes = wavetap_object::parse_integer(text).filter(fits);
        bytes.map(Self).ok_or_else(|| format!("expected a power of two from {} to {}", Self::MIN, Self::MAX))
    }
}

/// Takes records out of a ring while a GPU puts them in.
pub struct Channel<'a> {
    ring: &'a Ring,
    words: &'a [AtomicU32],
    /// The position up to which the ring has been read. The copy in the ring is not trusted, since the GPU could
    /// overwrite it.
    consumed: u64,
    batch: Vec<u8>,
}

impl<'a> Channel<'a> {
    /// The name of the device variable that must be set to the ring's address.
    pub const VARIABLE: &'static str = "wavetap_channel_v2";
    /// The variable's name in probes that were built with version 1 of the header. They ignore [`Self::move_counter`],
    /// and use the ring in the same way otherwise.
    const VARIABLE_V1: &'static str = "wavetap_channel_v1";

    /// The addresses of that variable in `object`. Each probe's file that was merged in has its own.
    pub fn variables(object: &CodeObject<'_>) -> crate::Result<Vec<u64>> {
        Self::variables_named(object, &[Self::VARIABLE, Self::VARIABLE_V1])
    }

    /// Whether `object` has a probe that ignores [`Self::move_counter`], and so needs atomics on the host's memory.
    pub fn needs_host_atomics(object: &CodeObject<'_>) -> crate::Result<bool> {
        Ok(!Self::variables_named(object, &[Self::VARIABLE_V1])?.is_empty())
    }

    fn variables_named(object: &CodeObject<'_>, names: &[&str]) -> crate::Result<Vec<u64>> {
        let mut symbols = object.symbols()?;
        symbols.retain(|symbol| names.contains(&&*symbol.name) && symbol.is_defined() && symbol.size == 8);
        Ok(symbols.iter().map(|symbol| symbol.value).collect())
    }

    /// Sets up a ring.
    ///
    /// # Safety
    ///
    /// `memory` must be aligned to 8 bytes and hold [`Capacity::footprint`] zeroed bytes, which stay mapped for `'a`
    /// and which nothing but the GPU touches.
    pub unsafe fn new(memory: *mut u8, capacity: Capacity) -> Self {
        let length = capacity.0 as usize / 4;
        // SAFETY: the caller vouches for the memory, and atomics may be changed by others.
        let (ring, words) = unsafe {
            (&*memory.cast::<Ring>(), std::slice::from_raw_parts(memory.add(size_of::<Ring>()).cast(), length))
        };
        ring.capacity.store(length as u64, Release);
        Self { ring, words, consumed: 0, batch: Vec::new() }
    }

    /// Moves the counter with which waves reserve room in the ring to the 64-bit word at `offset` bytes from the ring's
    /// address. The addition wraps, so any address can be reached.
    ///
    /// That word must be zero, and no wave may have used the ring yet. It can be in the GPU's own memory, since the
    /// host never reads it. The channel then needs no atomics on the host's memory.
    pub fn move_counter(&self, offset: u64) {
        self.ring.counter_offset.store(offset, Release);
    }

    /// Writes the complete records to `out`, at most one ringful, and returns whether there were any.
    ///
    /// If `out` fails, that batch is lost. The caller should still go on draining, or the GPU would wait for room
    /// forever.
    pub fn drain(&mut self, out: &mut dyn Write) -> io::Result<bool> {
        let (start, words) = (self.consumed, self.words);
        let word = |position: u64| &words[position as usize & (words.len() - 1)];
        while self.consumed - start < words.len() as u64 {
            let bytes = word(self.consumed).load(Acquire) as usize;
            if bytes == 0 {
                break;
            }
            let length = (1 + bytes.div_ceil(4)).min(words.len()) as u64;
            self.batch.clear();
            for word in (self.consumed..self.consumed + length).map(word) {
                self.batch.extend(word.load(Relaxed).to_le_bytes());
                word.store(0, Relaxed);
            }
            self.consumed += length;
            self.ring.consumed.store(self.consumed, Release);
            let records = self.batch.get(4..4 + bytes);
            out.write_all(records.ok_or_else(|| io::Error::other("the program has overwritten the channel"))?)?;
        }
        Ok(self.consumed > start)
    }
}
