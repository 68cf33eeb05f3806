//! How a checker follows a dispatch. The emulator says what waves do, and the checker decides what is wrong with it.

use std::sync::Arc;

use wavetap_isa::{Direction, Inst, Reg};

use super::Wave;
use crate::fault::FaultKind;

/// What a [`Monitor`] wants to hear of. Code is compiled for it, so what is not watched costs nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Watch {
    /// LDS and scratch end where the dispatch says, and not where the hardware rounds them up to.
    pub exact_sizes: bool,
    /// Stores and atomics that can reach global memory.
    pub global_writes: bool,
    /// All accesses.
    pub accesses: bool,
    /// Arrivals at the workgroup's barrier.
    pub barriers: bool,
    /// Waits for memory, and operations on caches. Compilers make fences of those.
    pub fences: bool,
    /// Undefined bits are followed from loads, through registers, to their uses. This needs `accesses`.
    pub undefined: bool,
}

/// Follows one dispatch, on all of its threads.
pub trait Monitor: Send + Sync {
    /// What it wants to hear of. That must not change.
    fn watch(&self) -> Watch;

    /// The addresses of the functions that [`WorkgroupMonitor::call`] stands in for.
    fn replaced_functions(&self) -> &[u64];

    /// Makes what follows one workgroup after another.
    fn for_workgroups(self: Arc<Self>) -> Box<dyn WorkgroupMonitor>;
}

/// Follows the waves of one workgroup, which take turns on one thread.
pub trait WorkgroupMonitor: Send {
    /// The workgroup with this number in the grid starts.
    fn start(&mut self, number: u64, waves: usize);

    /// A wave is about to make an access. What it writes counts as defined from now on. False means that it loads
    /// something undefined, and the same access may then be shown once more.
    fn access(&mut self, wave: &Wave, access: &MemoryAccess) -> bool;

    /// The undefined bits among the `size` bytes at `address`, which are at most four of those that `lane` loads.
    fn undefined_at(
        &mut self,
        wave: &Wave,
        load: &MemoryAccess,
        lane: usize,
        address: u64,
        size: u32,
    ) -> Option<Undefined>;

    /// One lane of the store that was just shown puts undefined bits into up to four bytes at `address`.
    fn store_undefined(&mut self, wave: &Wave, store: &MemoryAccess, lane: usize, address: u64, value: Undefined);

    /// The instruction at `pc` depends on undefined bits.
    fn use_undefined(&mut self, wave: &Wave, pc: u64, lane: Option<u32>, purpose: Purpose, value: Undefined);

    /// The lanes of an access do not all stay within one range that the [`Bounds`](super::Bounds) allow.
    fn scatter(&mut self, wave: &Wave, access: &MemoryAccess);

    /// These lanes of an access through a buffer resource at `base` have negative offsets, so its range check drops
    /// them. The addresses are those that they would otherwise have had.
    fn underrun(&mut self, wave: &Wave, access: &MemoryAccess, base: u64);

    /// As [`Host::may_be_narrow_atomic`](super::Host::may_be_narrow_atomic), for the bounds that the monitor has set.
    fn may_be_narrow_atomic(&self, pc: u64) -> bool;

    /// Whether the wave may go on after a fault of the instruction at `pc`. An access then reaches what is mapped,
    /// loads zeros from the rest, and drops its stores there.
    fn excuse(&mut self, wave: &Wave, pc: u64, lane: Option<u32>, fault: &FaultKind) -> bool;

    /// A wave executes a wait or an operation on a cache.
    fn fence(&mut self, wave: &Wave, inst: &Inst);

    /// A wave arrives at the barrier.
    fn arrive(&mut self, wave: &Wave, pc: u64);

    /// A wave goes on from the barrier.
    fn pass_barrier(&mut self, wave: &Wave);

    /// A wave has ended.
    fn end(&mut self, wave: &Wave);

    /// One lane calls a replaced function, which takes and returns 64 bits.
    fn call(&mut self, wave: &Wave, function: u64, lane: u32, argument: u64) -> u64;
}

/// A kind of memory, with its own addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MemorySpace {
    /// What all waves share.
    Global,
    /// The workgroup's LDS, from offset zero.
    Lds,
    /// The wave's scratch, from offset zero. Dword `n` of every lane comes before dword `n + 1`.
    Scratch,
}

/// Consecutive bytes for each lane, all in one kind of memory. One instruction can make several of these.
pub struct MemoryAccess<'a> {
    /// The address of the instruction.
    pub pc: u64,
    /// Whether it is a load, a store or an atomic.
    pub direction: Direction,
    /// Where the addresses lead.
    pub space: MemorySpace,
    /// The bytes of each lane, up to 64.
    pub size: u32,
    /// The lanes that take part. A scalar access counts as one of lane 0.
    pub lanes: u64,
    /// The address of each of those lanes.
    pub addresses: &'a [u64; 64],
    /// The workgroup's LDS, before the access.
    pub lds: &'a [u8],
    /// How many bytes of the instruction's data come before those of this access.
    pub(crate) skipped: u32,
    pub(crate) data: &'a dyn Fn(usize) -> u128,
}

impl MemoryAccess<'_> {
    /// The bytes that a lane stores. Only the first `size` count.
    pub fn stored_by(&self, lane: usize) -> [u8; 16] {
        ((self.data)(lane) >> (8 * self.skipped)).to_le_bytes()
    }
}

/// The bits of a value that nothing has initialised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Undefined<S = Source> {
    /// A one for each of them.
    pub bits: u64,
    /// Where one of them comes from.
    pub source: S,
    /// What has been done to them since.
    pub treatment: Treatment,
}

/// What has been done to undefined bits. Storing them is a use only if they have been more than copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Treatment {
    /// They have only been moved, masked and packed.
    Copied,
    /// They have been shifted by a part of a byte. Compilers make that of a product or a quotient. If a mask follows,
    /// though, it was the copy of a bit field.
    Shifted,
    /// They come out of arithmetic.
    Computed,
}

/// Where undefined bits have entered a wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// A register that nothing had written.
    Register(Reg),
    /// A load.
    Load {
        /// The monitor's own number for the instruction.
        site: u16,
        /// What it has read.
        space: MemorySpace,
        /// The first undefined byte.
        address: u64,
    },
    /// A load that has raced with a store, so that its value depends on the order of the waves.
    RacingLoad {
        /// The monitor's own number for the instruction.
        site: u16,
    },
}

/// What a value is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    /// It is a part of an address.
    Address,
    /// It decides where the wave goes, or which lanes stay active.
    Branch,
    /// It is an operand of an atomic.
    Atomic,
}
