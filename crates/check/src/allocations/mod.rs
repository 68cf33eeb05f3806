//! The buffers of a process, exact to the byte.

mod allocation;
mod heap;
mod quarantine;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, Weak};

pub use allocation::{Allocation, Caller, Contents};
pub use quarantine::{Quarantine, guard_size};
use wavetap_emu::{Bounds, Memory, PAGE_SIZE, lock};
use wavetap_findings::BufferMap;

use self::heap::Heap;
use crate::lines::lines_of;

type ByStart = BTreeMap<u64, Arc<Allocation>>;

/// All buffers that are in use, or freed and held back. Kernels may reach any other memory that is mapped, since the
/// runtime has buffers that it does not tell of.
#[derive(Default)]
pub struct Allocations {
    by_start: RwLock<ByStart>,
    /// Counts changes to `by_start`, and frees.
    version: AtomicU64,
    /// The address space of each GPU, with the heap in it.
    gpus: Mutex<Vec<(Weak<Memory>, Heap)>>,
    /// Whether the host has accessed the page with this address through a pointer of its own.
    host_has_touched: Option<fn(u64) -> bool>,
}

/// Addresses that all belong to the same live buffer, or all to none.
#[derive(Clone, Default)]
pub(crate) struct Span {
    pub(crate) addresses: Range<u64>,
    pub(crate) allocation: Option<Arc<Allocation>>,
    version: u64,
}

impl Allocations {
    /// For a process whose host threads can write device memory directly. `host_has_touched` tells whether they may
    /// have, for the page with a given address.
    pub fn with_host_access(host_has_touched: fn(u64) -> bool) -> Self {
        Self { host_has_touched: Some(host_has_touched), ..Self::default() }
    }

    /// Holds the kernels of a GPU to these buffers.
    pub fn attach(self: &Arc<Self>, memory: &Arc<Memory>) {
        let mut gpus = lock(&self.gpus);
        if !gpus.iter().any(|(known, _)| known.as_ptr() == Arc::as_ptr(memory)) {
            gpus.push((Arc::downgrade(memory), Heap::default()));
            memory.restrict(self.clone());
        }
    }

    /// Adds a buffer, and forgets those that it overlaps.
    pub fn insert(&self, allocation: Allocation) {
        self.change(|by_start| {
            let start = allocation.addresses.start;
            let before_end = by_start.range(..allocation.guard_end.max(start + 1)).rev();
            let overlapped = before_end.take_while(|(other, it)| it.guard_end > start || **other == start);
            for other in Vec::from_iter(overlapped.map(|(&other, _)| other)) {
                by_start.remove(&other);
            }
            by_start.insert(start, Arc::new(allocation));
        });
    }

    /// Marks the buffer that starts at `address` as freed. Returns it, unless there is none or it was freed before.
    pub fn free(&self, address: u64, caller: Caller) -> Option<Arc<Allocation>> {
        self.change(|by_start| by_start.get(&address).filter(|it| it.freed_by.set(caller).is_ok()).cloned())
    }

    /// Forgets the buffer that starts at `address`, because its memory is about to be used for something else.
    pub fn remove(&self, address: u64) {
        self.change(|by_start| by_start.remove(&address));
    }

    /// Makes the buffer that holds `address` count as initialised for good, because others can write it unseen.
    pub fn share(&self, address: u64) {
        if let Some(it) = self.at(address).filter(|it| it.freed_by().is_none()) {
            let mut shared = Allocation::new(it.addresses.clone(), it.guard(), it.name.clone(), Contents::Initialized);
            shared.allocated_by = it.allocated_by.clone();
            self.insert(shared);
        }
    }

    /// Forgets the buffers that are not wanted.
    pub fn retain(&self, is_wanted: impl Fn(&Allocation) -> bool) {
        self.change(|by_start| by_start.retain(|_, allocation| is_wanted(allocation)));
    }

    /// The buffer, live or freed, that has `address` among its bytes or in its guard space.
    pub fn at(&self, address: u64) -> Option<Arc<Allocation>> {
        let by_start = self.read();
        let (&start, allocation) = by_start.range(..=address).next_back()?;
        (address < allocation.guard_end || address == start).then(|| allocation.clone())
    }

    /// The buffer that an access at `address` was most likely meant for, if one is within `reach` bytes.
    pub(crate) fn nearest(&self, address: u64, reach: u64) -> Option<Arc<Allocation>> {
        let by_start = self.read();
        let below =
            by_start.range(..=address).next_back().map(|(_, it)| (address.saturating_sub(it.addresses.end), it));
        let above = by_start.range(address..).next().map(|(start, it)| (start - address, it));
        let is_near = |&(distance, allocation): &(u64, &Arc<Allocation>)| distance < reach.max(allocation.guard());
        let nearest = below.into_iter().chain(above).filter(is_near).min_by_key(|&(distance, _)| distance);
        nearest.map(|(_, allocation)| allocation.clone())
    }

    /// The buffers that the program has asked for and not freed.
    pub fn leaks(&self) -> Vec<Arc<Allocation>> {
        self.read().values().filter(|it| it.allocated_by.is_some() && it.freed_by().is_none()).cloned().collect()
    }

    /// The names of the buffers.
    pub fn names(&self) -> BufferMap {
        let mut names = BufferMap::default();
        self.read().values().for_each(|it| names.insert(it.addresses.clone(), it.name.to_string()));
        names
    }

    /// Marks a range as initialised, because a copy or a fill has written it.
    pub fn define(&self, range: Range<u64>) {
        let by_start = self.read();
        let overlapping = by_start.range(..range.end).rev().take_while(|(_, it)| it.guard_end > range.start);
        overlapping.for_each(|(_, allocation)| allocation.define_range(&range));
    }

    /// Marks a range of one buffer as not initialised, because new memory has been mapped there.
    pub fn undefine(&self, range: Range<u64>) {
        self.at(range.start).inspect(|it| lines_of(range).for_each(|line| it.undefine_if_defined(line)));
    }

    /// Marks the page with `address` as initialised if the host may have written it, and says whether it has done so.
    pub(crate) fn define_if_host_has_touched(&self, address: u64) -> bool {
        let (page, is_touched) = (address - address % PAGE_SIZE, self.host_has_touched.is_some_and(|ask| ask(address)));
        if is_touched {
            self.define(page..page + PAGE_SIZE);
        }
        is_touched
    }

    /// Makes `span` the one that holds `address`, unless it is that already.
    #[inline(always)]
    pub(crate) fn update_span(&self, span: &mut Span, address: u64) {
        let version = self.version.load(Ordering::Acquire);
        if span.version != version || !span.addresses.contains(&address) {
            *span = Span { version, ..self.span_at(address).0 };
        }
    }

    /// With the span comes whether kernels may access it.
    fn span_at(&self, address: u64) -> (Span, bool) {
        let by_start = self.read();
        let (addresses, allocation, is_allowed) = match by_start.range(..=address).next_back().map(|(_, it)| it) {
            Some(it) if address < it.guard_end && it.freed_by().is_some() => {
                (it.addresses.start..it.guard_end, None, false)
            }
            Some(it) if address < it.addresses.end => (it.addresses.clone(), Some(it.clone()), true),
            Some(it) if address < it.guard_end => (it.addresses.end..it.guard_end, None, false),
            below => {
                let next = by_start.range(address.saturating_add(1)..).next().map_or(u64::MAX, |(&start, _)| start);
                (below.map_or(0, |it| it.guard_end)..next, None, true)
            }
        };
        (Span { addresses, allocation, version: 0 }, is_allowed)
    }

    /// Serves a kernel's `malloc`. Zero means that there is no memory.
    pub(crate) fn allocate_on_device(&self, memory: &Arc<Memory>, size: u64, caller: Caller) -> u64 {
        let Some(block) = self.with_heap(memory, |heap| heap.allocate(memory, size)).flatten() else { return 0 };
        let (end, name) = (block.start + size, "a buffer from a kernel's malloc");
        self.insert(
            Allocation::new(block.start..end, block.end - end, name, Contents::Uninitialized).allocated_by(caller),
        );
        block.start
    }

    /// Serves a kernel's `free`. False if `address` is not that of a live buffer from its `malloc`.
    pub(crate) fn free_on_device(&self, memory: &Arc<Memory>, address: u64, caller: Caller) -> bool {
        let is_freed =
            self.with_heap(memory, |heap| heap.has(address)) == Some(true) && self.free(address, caller).is_some();
        is_freed && self.with_heap(memory, |heap| heap.free(address)).is_some()
    }

    fn with_heap<T>(&self, memory: &Arc<Memory>, work: impl FnOnce(&mut Heap) -> T) -> Option<T> {
        lock(&self.gpus).iter_mut().find(|(known, _)| known.as_ptr() == Arc::as_ptr(memory)).map(|(_, heap)| work(heap))
    }

    fn read(&self) -> RwLockReadGuard<'_, ByStart> {
        self.by_start.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn change<T>(&self, change: impl FnOnce(&mut ByStart) -> T) -> T {
        let result = change(&mut self.by_start.write().unwrap_or_else(PoisonError::into_inner));
        self.version.fetch_add(1, Ordering::Release);
        lock(&self.gpus).iter().filter_map(|(memory, _)| memory.upgrade()).for_each(|it| it.notice_new_bounds());
        result
    }
}

impl Bounds for Allocations {
    fn around(&self, address: u64) -> Option<Range<u64>> {
        let (span, is_allowed) = self.span_at(address);
        is_allowed.then_some(span.addresses)
    }
}
