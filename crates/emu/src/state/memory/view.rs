//! One host thread's lock-free way into guest memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Memory, Regions, Window, region_at};

const SITES: usize = 16384;

/// Names the access that asks, because each tends to stay with one buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Site(u16);

impl Site {
    /// For whatever is not an access of guest code.
    pub(crate) const SHARED: Self = Self(0);

    /// A site for an access that is being lifted. Sites are handed out in turn, so few kernels have to share any.
    pub(crate) fn next() -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        Self((1 + COUNT.fetch_add(1, Ordering::Relaxed) % (SITES - 1)) as u16)
    }

    pub(crate) fn number(self) -> usize {
        usize::from(self.0) % SITES
    }
}

/// A snapshot of the address space, which follows its changes.
pub(crate) struct View {
    memory: Arc<Memory>,
    regions: Regions,
    version: u64,
    /// The region that each site used last. These borrow from `regions`, and are cleared when that changes.
    recent: Box<[Window<'static>; SITES]>,
    /// The sites in `recent` that are not empty, so that clearing takes no longer than filling did.
    filled: Vec<Site>,
    /// How often a site has moved to another region.
    pub(crate) misses: u64,
}

impl View {
    pub(crate) fn new(memory: Arc<Memory>) -> Self {
        // SAFETY: a window of zeros is an empty one. Pages that no site touches then cost nothing.
        let recent = unsafe { Box::new_zeroed().assume_init() };
        Self { memory, regions: Regions::default(), version: 0, recent, filled: Vec::new(), misses: 0 }
    }

    /// The region that holds `address`, or an empty window.
    #[inline(always)]
    pub(crate) fn window(&mut self, site: Site, address: u64) -> Window<'_> {
        self.refresh();
        if !self.recent[site.number()].contains(address) {
            return self.look_up(site, address);
        }
        self.recent[site.number()]
    }

    /// The same, whatever the memory's bounds say.
    pub(crate) fn unbounded_window(&mut self, address: u64) -> Window<'_> {
        self.refresh();
        region_at(&self.regions, address).map_or(Window::EMPTY, Window::of)
    }

    /// What compiled code needs to find windows by itself: the last window of each site, and the address space's count
    /// of changes. The windows are good while that count has the given value.
    #[inline(always)]
    pub(crate) fn recent_windows(&mut self) -> (*const Window<'static>, *const u64, u64) {
        self.refresh();
        (self.recent.as_ptr(), self.memory.version.as_ptr(), self.version)
    }

    #[inline(always)]
    fn refresh(&mut self) {
        if self.version != self.memory.version.load(Ordering::Relaxed) {
            self.take_snapshot();
        }
    }

    #[cold]
    fn take_snapshot(&mut self) {
        self.filled.drain(..).for_each(|site| self.recent[site.number()] = Window::EMPTY);
        self.version = self.memory.version.load(Ordering::Acquire);
        self.regions = self.memory.lock().clone();
    }

    #[inline(never)]
    fn look_up(&mut self, site: Site, address: u64) -> Window<'_> {
        let Some(region) = region_at(&self.regions, address) else { return Window::EMPTY };
        let window = match self.memory.bounds.get().map(|bounds| bounds.around(address)) {
            None => Window::of(region),
            Some(Some(range)) if range.contains(&address) => Window::of(region).within(range),
            Some(_) => return Window::EMPTY,
        };
        self.misses += 1;
        let recent = &mut self.recent[site.number()];
        if recent.is_empty() {
            self.filled.push(site);
        }
        // SAFETY: `self.regions` keeps the region, and `recent` is cleared before that changes.
        *recent = unsafe { window.detach() };
        *recent
    }
}
