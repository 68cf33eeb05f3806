//! One host thread's lock-free way into guest memory.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{Memory, Regions, Window, region_at};

const SITES: usize = 64;

/// Names the instruction that asks, because each tends to stay with one buffer.
#[derive(Clone, Copy)]
pub(crate) struct Site(u8);

impl Site {
    pub(crate) fn at(pc: u64) -> Self {
        Self((pc >> 2) as u8)
    }
}

/// A snapshot of the address space, which follows its changes.
pub(crate) struct View {
    memory: Arc<Memory>,
    regions: Regions,
    version: u64,
    /// The region that each site used last. These borrow from `regions`, and are cleared when that changes.
    recent: [Window<'static>; SITES],
}

impl View {
    pub(crate) fn new(memory: Arc<Memory>) -> Self {
        Self { memory, regions: Regions::default(), version: 0, recent: [Window::EMPTY; SITES] }
    }

    /// The region that holds `address`, or an empty window.
    #[inline(always)]
    pub(crate) fn window(&mut self, site: Site, address: u64) -> Window<'_> {
        let site = usize::from(site.0) % SITES;
        if self.version != self.memory.version.load(Ordering::Relaxed) || !self.recent[site].contains(address) {
            self.look_up(site, address);
        }
        self.recent[site]
    }

    #[inline(never)]
    fn look_up(&mut self, site: usize, address: u64) {
        let version = self.memory.version.load(Ordering::Acquire);
        if version != self.version {
            self.recent = [Window::EMPTY; SITES];
            self.regions = self.memory.lock().clone();
            self.version = version;
        }
        self.recent[site] = match region_at(&self.regions, address) {
            // SAFETY: `self.regions` keeps the region, and `window` lends it for no longer than a borrow of `self`.
            Some(region) => unsafe { Window::of(region).detach() },
            None => Window::EMPTY,
        };
    }
}
