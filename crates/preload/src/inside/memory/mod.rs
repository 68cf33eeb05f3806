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

/// HIP 7 leaves so many bytes unused before the first buffer of a pool. They are mapped, so they must be guard space.
const POOL_HEADER: u64 = 256;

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
    /// The size of each managed buffer that HIP has allocated and not freed, by its address.
    of_managed: HashMap<u64, u64>,
    managed: Quarantine,
    /// The host memory that ROCr has pinned. A range can be pinned several times.
    pinned: Vec<Range<u64>>,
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

    /// The same for a buffer from `hipMallocManaged`.
    pub(crate) fn claim_managed(self, address: u64, size: u64, guard: u64) {
        self.claim("hipMallocManaged", address, size, guard, Contents::Initialized);
        lock(self.held).of_managed.insert(address, size);
    }

    pub(crate) fn is_managed(self, address: u64) -> bool {
        lock(self.held).of_managed.contains_key(&address)
    }

    /// Puts a managed buffer into quarantine. Returns those that leave it, which HIP must now free.
    pub(crate) fn hold_back_managed(self, address: u64) -> Vec<u64> {
        self.mark_freed(address);
        let held = &mut *lock(self.held);
        let released = held.managed.add(address, held.of_managed.get(&address).copied().unwrap_or(0));
        for address in &released {
            held.of_managed.remove(address);
            self.recorder.checking.allocations().remove(*address);
        }
        released
    }

    /// Notes that the program has reserved addresses, at which it will map memory.
    pub(crate) fn reserve(self, address: u64, size: u64) {
        /// Following the bytes takes an eighth as many addresses again, and Linux can refuse more than it has memory.
        const LARGEST_FOLLOWED: u64 = 4 << 30;
        let contents = if size <= LARGEST_FOLLOWED { Contents::Uninitialized } else { Contents::Initialized };
        if contents == Contents::Initialized {
            self.add_gap("uninitialised values in reservations of more than 4 GiB from hipMemAddressReserve");
        }
        self.claim("hipMemAddressReserve", address, size, 0, contents);
    }

    /// Notes that the program has mapped a buffer of another process, which has put guard space after it.
    pub(crate) fn attach(self, address: u64, size: u64) {
        self.claim("hipIpcOpenMemHandle", address, size, rocr::rounded_guard(size), Contents::Initialized);
        self.share(address);
    }

    /// Forgets the buffer that holds `address`, whose addresses can now be used for anything.
    pub(crate) fn forget(self, address: u64) {
        let allocations = self.recorder.checking.allocations();
        allocations.at(address).inspect(|it| allocations.remove(it.addresses.start));
    }

    /// Marks a range as initialised.
    pub(crate) fn define(self, range: Range<u64>) {
        self.recorder.checking.allocations().define(range);
    }

    /// Marks a range as not initialised, because new memory has been mapped there.
    pub(crate) fn undefine(self, range: Range<u64>) {
        host_pages::forget(range.clone());
        self.recorder.checking.allocations().undefine(range);
    }

    /// The bytes of the program's live buffer that has `address` among them or in its guard space.
    pub(crate) fn extent(self, address: u64) -> Option<Range<u64>> {
        let allocation = self.recorder.checking.allocations().at(address)?;
        (allocation.allocated_by.is_some() && allocation.guard() > 0).then(|| allocation.addresses.clone())
    }

    /// The same as [`Buffers::claim`] for a buffer from a pool.
    pub(crate) fn claim_from_pool(self, function: &str, address: u64, size: u64, guard: u64) {
        self.claim(function, address, size, guard, Contents::Uninitialized);
        let (allocations, start) = (self.recorder.checking.allocations(), address.wrapping_sub(POOL_HEADER));
        if start.is_multiple_of(1 << 20) && allocations.at(start).is_none() {
            allocations.insert(
                Allocation::new(start..start, POOL_HEADER, "the start of a pool", Contents::Initialized).of_runtime(),
            );
        }
    }

    /// Makes the buffer that holds `address` count as initialised for good.
    pub(crate) fn assume_initialized(self, address: u64) {
        self.recorder.checking.allocations().share(address);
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
        self.assume_initialized(address);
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
            let (allocations, before) = (self.recorder.checking.allocations(), address.wrapping_sub(POOL_HEADER));
            allocations.remove(address);
            allocations
                .at(before)
                .filter(|it| it.addresses == (before..before))
                .inspect(|_| allocations.remove(before));
        }
        addresses
    }

    /// Forgets the program's buffers, which the runtime has all freed.
    pub(crate) fn reset(self) {
        self.recorder.checking.allocations().retain(|it| it.allocated_by.is_none() || it.freed_by().is_some());
        let held = &mut *lock(self.held);
        held.managed.take_all();
        held.of_managed.drain().for_each(|(address, _)| self.recorder.checking.allocations().remove(address));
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
