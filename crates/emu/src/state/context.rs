//! What a wave's code can reach beyond its own registers.

use super::{Stats, View, Wave, WorkgroupMonitor};
use crate::fault::FaultKind;

/// What a running dispatch asks of its surroundings. Any of the dispatch's threads may call.
pub trait Host: Sync {
    /// Asked every few milliseconds, also on the thread that has started the run. True makes
    /// [`Execution::run`](crate::Execution::run) return soon with
    /// [`Outcome::Paused`](crate::Outcome::Paused).
    fn should_pause(&self) -> bool {
        false
    }

    /// A wave is about to execute the instruction at `pc` with these lanes. Only [`Tier::Reference`](crate::Tier)
    /// calls this.
    fn trace(&self, _pc: u64, _exec: u64) {}

    /// A workgroup has spent some of its turn polling memory.
    fn polling(&self) {}

    /// A wave has sent `MSG_INTERRUPT` with this value in M0.
    fn interrupt(&self, _data: u32) {}

    /// A wave is about to fault on an address that is not mapped. True makes it look again.
    fn page_fault(&self, _address: u64) -> bool {
        false
    }

    /// Whether the instruction at `pc` can be a part of an atomic of 8 or 16 bits. Compilers make one from accesses to
    /// the whole dword, of which only a part need be in the buffer.
    fn may_be_narrow_atomic(&self, _pc: u64) -> bool {
        false
    }

    /// The answer to `MSG_GET_DOORBELL`.
    fn doorbell(&self) -> u32 {
        0
    }

    /// The guest code at `pc` has been compiled, and its host code lies at these host addresses.
    fn compiled(&self, _pc: u64, _host_code: std::ops::Range<usize>) {}
}

/// A host that lets every dispatch run to its end.
impl Host for () {}

/// A workgroup's barrier. Waves that have ended are not waited for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Barrier {
    pub(crate) members: u32,
    pub(crate) arrived: u32,
    /// How many times all members have arrived.
    pub(crate) completions: u64,
}

impl Barrier {
    #[inline(always)]
    pub(crate) fn arrive(&mut self) {
        self.arrived += 1;
        self.settle();
    }

    #[inline(always)]
    pub(crate) fn leave(&mut self) {
        self.members -= 1;
        self.settle();
    }

    #[inline(always)]
    fn settle(&mut self) {
        if self.arrived >= self.members.max(1) {
            (self.arrived, self.completions) = (0, self.completions + 1);
        }
    }
}

/// A workgroup's local data share. It starts on a cache line, so that a wave's vector accesses do not straddle two.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Lds {
    lines: Vec<CacheLine>,
    len: usize,
}

#[derive(Clone, Copy, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

impl Lds {
    pub(crate) fn resize(&mut self, len: usize) {
        // Compiled code may load a whole host vector, of which only the start is within `len`.
        self.lines.resize(len.div_ceil(size_of::<CacheLine>()) + 1, CacheLine([0; 64]));
        self.len = len;
    }

    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.lines)[..self.len]
    }
}

/// What a thread lends to the waves of one workgroup while it runs them.
pub(crate) struct Context<'a> {
    pub(crate) memory: &'a mut View,
    pub(crate) lds: &'a mut [u8],
    pub(crate) barrier: &'a mut Barrier,
    pub(crate) host: &'a dyn Host,
    pub(crate) stats: &'a mut Stats,
    /// The number of the dispatch's packet in its queue.
    pub(crate) dispatch_id: u64,
    /// An access beyond LDS is a fault.
    pub(crate) has_exact_lds: bool,
    pub(crate) monitor: Option<&'a mut (dyn WorkgroupMonitor + 'static)>,
    /// A wave has changed global memory or read a clock, so what follows may differ from what went before.
    pub(crate) changed: bool,
}

impl Context<'_> {
    /// A wave has ended.
    #[inline(always)]
    pub(crate) fn leave(&mut self, wave: &Wave) {
        self.barrier.leave();
        self.monitor.iter_mut().for_each(|monitor| monitor.end(wave));
    }

    /// Whether a monitor lets the wave go on after a fault of the instruction at `pc`.
    #[cold]
    pub(crate) fn excuses(&mut self, wave: &Wave, pc: u64, lane: Option<u32>, fault: &FaultKind) -> bool {
        self.monitor.as_mut().is_some_and(|monitor| monitor.excuse(wave, pc, lane, fault))
    }
}
