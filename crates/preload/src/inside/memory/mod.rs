//! Follows the program's buffers for `wavetap check`.
//!
//! Every buffer comes from ROCr, so guard space and the quarantine are added there, where HIP does not see them. Only
//! HIP knows which of those buffers are the program's, and what its pools do with them. So its functions are hooked too.

mod rocr;

use std::collections::{HashMap, HashSet};
use std::ffi::c_void;
use std::ops::Range;
use std::sync::Mutex;

pub(crate) use rocr::install as install_memory_hooks;
use wavetap_findings::Kind;
use wavetap_isa::Direction;
use wavetap_kfd::Driver;
use wavetap_runtime::checking::{Allocation, Caller, Contents, Quarantine};
use wavetap_runtime::lock;

use super::observer::Recorder;
use super::{Process, host_pages, modules};

/// A process's buffers, if it runs under `check`.
#[derive(Clone, Copy)]
pub(crate) struct Buffers {
    recorder: &'static Recorder,
    driver: &'static Driver,
    held: &'static Mutex<Held>,
}

/// What wavetap needs for giving buffers back later than the program has freed them.
#[derive(Default)]
pub(super) struct Held {
    /// Each buffer that ROCr has allocated and not freed, by its address.
    of_rocr: HashMap<u64, RocrBuffer>,
    rocr: Quarantine,
    /// The buffers of HIP's pools whose streams have not come to their frees yet.
    pending: HashSet<u64>,
    pools: Quarantine,
    /// Those that have left the quarantine. Only a thread of the program can give them back.
    released: Vec<u64>,
}

#[derive(Clone, Copy)]
struct RocrBuffer {
    size: u64,
    guard: u64,
    is_in_quarantine: bool,
}

/// The calls that this thread is in.
pub(crate) fn caller() -> Caller {
    let mut addresses = [std::ptr::null_mut::<c_void>(); 64];
    // SAFETY: the array has room for that many addresses.
    let count = unsafe { libc::backtrace(addresses.as_mut_ptr(), addresses.len() as i32) };
    Caller::Host(addresses[..count as usize].iter().map(|address| address.addr() as u64).collect())
}

impl Buffers {
    pub(crate) fn get() -> Option<Self> {
        let Process { recorder, driver, held, .. } = Process::current()?;
        recorder.checking.is_on().then_some(Self { recorder, driver, held })
    }

    /// Notes that `function` has given the program a buffer, with at least `guard` unused bytes after it.
    pub(crate) fn claim(self, function: &str, address: u64, size: u64, guard: u64, contents: Contents) {
        let allocations = self.recorder.checking.allocations();
        let known_end = allocations.at(address).map_or(0, |it| it.addresses.end + it.guard());
        let (end, name) = (address.saturating_add(size), format!("a buffer from {function}"));
        if contents == Contents::Uninitialized {
            host_pages::forget(address..end);
        }
        let guard = guard.max(known_end.saturating_sub(end));
        self.insert(Allocation::new(address..end, guard, name, contents).allocated_by(caller()));
    }

    /// A program that fills the GPU must still fit, so guard space does not count as used.
    fn insert(self, allocation: Allocation) {
        self.driver.exempt_memory(allocation.addresses.start, allocation.guard());
        self.recorder.checking.allocations().insert(allocation);
    }

    /// Checks one side of a copy or of a fill.
    pub(crate) fn transfer(self, function: &str, direction: Direction, range: Range<u64>) {
        self.recorder.add(self.recorder.checking.transfer(function, direction, range, caller));
    }

    /// The same for the side that is a device variable.
    pub(crate) fn transfer_variable(
        self,
        function: &str,
        direction: Direction,
        variable: Range<u64>,
        range: Range<u64>,
    ) {
        self.recorder.add(self.recorder.checking.transfer_variable(function, direction, variable, range, caller));
    }

    /// Reports an address that `function` cannot free.
    pub(crate) fn report_invalid_free(self, function: &str, address: u64) {
        self.recorder.add(self.recorder.checking.invalid_free(function, address, caller()));
    }

    /// Notes that other processes can now write the buffer with this address.
    pub(crate) fn share(self, address: u64) {
        self.recorder.checking.allocations().share(address);
        self.add_gap("what other processes do with the buffers that are shared with them, which count as initialised");
    }

    /// Checks an address that `function` is about to free. One that lies in no buffer may be one that wavetap does not
    /// know of, and passes.
    pub(crate) fn check_free(self, function: &str, address: u64) -> bool {
        let allocation = self.recorder.checking.allocations().at(address);
        let is_valid = allocation.is_none_or(|it| it.freed_by().is_none() && it.addresses.start == address);
        if !is_valid {
            self.report_invalid_free(function, address);
        }
        is_valid
    }

    /// The hooks on HIP and on ROCr can both come here for one buffer, and the first counts.
    pub(crate) fn mark_freed(self, address: u64) {
        let allocations = self.recorder.checking.allocations();
        if allocations.at(address).is_some_and(|it| it.freed_by().is_none()) {
            allocations.free(address, caller());
        }
    }

    /// Whether a buffer of the program's starts at `address`. If so, it is to be freed when its stream gets there.
    pub(crate) fn begin_stream_ordered_free(self, address: u64) -> bool {
        let is_known = self.recorder.checking.allocations().at(address).is_some_and(|it| it.allocated_by.is_some());
        is_known && lock(self.held).pending.insert(address)
    }

    /// Ends that. Without a caller, it has come to nothing.
    pub(crate) fn end_stream_ordered_free(self, address: u64, caller: Option<Caller>) {
        let freed = caller.and_then(|caller| self.recorder.checking.allocations().free(address, caller));
        freed.iter().for_each(|it| self.driver.exempt_memory(address, it.size() + it.guard()));
        let held = &mut *lock(self.held);
        held.pending.remove(&address);
        held.released.extend(freed.into_iter().flat_map(|freed| held.pools.add(address, freed.size())));
    }

    pub(crate) fn is_being_freed(self, address: u64) -> bool {
        lock(self.held).pending.contains(&address)
    }

    pub(crate) fn holds_pool_memory(self) -> bool {
        let held = lock(self.held);
        !(held.pending.is_empty() && held.pools.is_empty() && held.released.is_empty())
    }

    /// The buffers that are to go back to their pools now: those that have left the quarantine, or else `all`.
    pub(crate) fn take_for_pools(self, all: bool) -> Vec<u64> {
        let held = &mut *lock(self.held);
        let mut addresses = std::mem::take(&mut held.released);
        addresses.extend(if all { held.pools.take_all() } else { Vec::new() });
        for &address in &addresses {
            self.driver.exempt_memory(address, held.of_rocr.get(&address).map_or(0, |it| it.guard));
            self.recorder.checking.allocations().remove(address);
        }
        addresses
    }

    /// Forgets the program's buffers, which the runtime has all freed.
    pub(crate) fn reset(self) {
        self.recorder.checking.allocations().retain(|it| it.allocated_by.is_none() || it.freed_by().is_some());
    }

    /// Says in the summary that something is not checked.
    pub(crate) fn add_gap(self, gap: &str) {
        self.recorder.update(|record| _ = record.summary.get_or_insert_default().gaps.insert(gap.into()));
    }

    /// Reports the buffers that are still allocated, because the process or its runtime ends.
    pub(crate) fn report_leaks(self) {
        if !self.recorder.checking.looks_for(Kind::Leak) {
            return;
        }
        let pending = lock(self.held).pending.clone();
        self.recorder.add(self.recorder.checking.leaks(&modules::loaded(), |address| pending.contains(&address)));
    }

    /// Forgets everything, because the runtime shuts down and frees all that it has.
    pub(crate) fn clear(self) {
        self.recorder.checking.allocations().retain(|_| false);
        *lock(self.held) = Held::default();
    }
}
