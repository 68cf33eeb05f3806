//! Happens-before: which earlier accesses each wave of a workgroup is ordered after.
//!
//! The lanes of a wave run in lockstep, so the wave is the thread. Each access is stamped with its workgroup's time, and a
//! wave *knows* the accesses of another whose stamps are below the time that it has for that wave.

use wavetap_isa::{AtomicOp, Chip, Counter, Generation, Inst, Scope};

use super::clock::{Clock, Time};
use crate::class::Class;
use crate::fences::CacheFence;
use crate::sites::Site;

pub(crate) const MAX_WAVES: usize = 32;

/// In place of a time since which something has been left undone.
const NEVER: Time = Time::MAX;

/// The accesses that a wave is ordered after.
#[derive(Clone, Default)]
pub(crate) struct Knowledge {
    /// For each wave of its own workgroup.
    pub(crate) own_workgroup: [Time; MAX_WAVES],
    /// For each wave of the others. A second list of times follows the first, and is for that workgroup's own waves,
    /// which need less of a fence.
    pub(crate) others: Clock,
}

impl Knowledge {
    #[inline(always)]
    fn join_own(&mut self, times: &[Time]) {
        self.own_workgroup.iter_mut().zip(times).for_each(|(own, &time)| *own = time.max(*own));
    }

    #[inline(always)]
    fn join(&mut self, other: &Self, waves: usize) {
        self.join_own(&other.own_workgroup[..waves]);
        self.others.join(&other.others);
    }
}

/// What a wave knows before and after it has invalidated its caches.
#[derive(Clone, Default)]
struct Views {
    /// For atomics and for LDS, which no cache lies in front of.
    observed: Knowledge,
    /// For plain accesses to global memory.
    acquired: Knowledge,
}

#[derive(Clone)]
struct WaveOrder {
    views: Views,
    /// How often it has arrived at the barrier, and how often it has gone on from there.
    arrivals: u64,
    passes: u64,
    /// The stamp of its first write that it has not waited for.
    unwaited: Time,
    /// The stamp of its first volatile store with no fence after it. The wait that each of those has is no fence.
    unfenced_volatile: Time,
    /// The stamp of its first plain store with no fence for the whole device after it.
    unfenced: Time,
    /// There has been a fence for the workgroup alone since that store.
    has_narrow_fence: bool,
    /// It has made no access since the barrier, so an invalidation is the barrier's own.
    is_after_barrier: bool,
    /// If its last atomic was a compare-and-swap, as when it has taken a lock: the widest fence since then.
    fence_since_lock: Option<Scope>,
    /// What it has released last.
    released: Clock,
    released_with: Clock,
}

impl Default for WaveOrder {
    fn default() -> Self {
        let (views, released, released_with) = Default::default();
        Self {
            views,
            arrivals: 0,
            passes: 0,
            unwaited: NEVER,
            unfenced_volatile: NEVER,
            unfenced: NEVER,
            has_narrow_fence: false,
            is_after_barrier: false,
            fence_since_lock: None,
            released,
            released_with,
        }
    }
}

/// The order within one workgroup, and what its waves know of others.
pub(crate) struct Order {
    chip: Chip,
    /// All waves share one cache, which takes their accesses in order. They then need no fence among themselves.
    shares_cache: bool,
    pub(crate) workgroup: u64,
    pub(crate) now: Time,
    waves: Vec<WaveOrder>,
    /// What the waves have brought to the barrier, in its even and its odd rounds. A wave can arrive for the next round
    /// before another has left the last.
    at_barrier: [Views; 2],
    /// All that any wave has acquired from other workgroups.
    acquired_by_any: Clock,
    /// Whether any wave has made a plain store to global memory, or executed a fence.
    pub(crate) has_reason_to_release: bool,
}

impl Order {
    pub(crate) fn new(chip: Chip, shares_cache: bool) -> Self {
        let (waves, at_barrier, acquired_by_any) = Default::default();
        Self {
            chip,
            shares_cache,
            workgroup: 0,
            now: 0,
            waves,
            at_barrier,
            acquired_by_any,
            has_reason_to_release: false,
        }
    }

    pub(crate) fn start(&mut self, workgroup: u64, count: usize) {
        let mut waves = std::mem::take(&mut self.waves);
        waves.clear();
        waves.resize_with(count, WaveOrder::default);
        *self = Self { workgroup, waves, ..Self::new(self.chip, self.shares_cache) };
    }

    #[inline(always)]
    pub(crate) fn knowledge(&self, wave: usize, is_cached: bool) -> &Knowledge {
        let views = &self.waves[wave].views;
        if is_cached { &views.acquired } else { &views.observed }
    }

    /// How often a wave has arrived at the barrier, and how often it has passed it.
    #[inline(always)]
    pub(crate) fn rounds(&self, wave: usize) -> (u64, u64) {
        (self.waves[wave].arrivals, self.waves[wave].passes)
    }

    /// A wave arrives at the barrier. One that ends does so too, since the barrier then no longer waits for it.
    pub(crate) fn arrive(&mut self, index: usize) {
        self.now = self.now.saturating_add(1);
        let wave = &mut self.waves[index];
        let gathered = &mut self.at_barrier[wave.arrivals as usize % 2];
        for (all, own) in
            [(&mut gathered.observed, &wave.views.observed), (&mut gathered.acquired, &wave.views.acquired)]
        {
            all.own_workgroup[index] = self.now;
            all.others.join(&own.others);
        }
        (wave.arrivals, wave.unfenced_volatile) = (wave.arrivals + 1, NEVER);
    }

    #[inline(always)]
    pub(crate) fn pass_barrier(&mut self, index: usize) {
        let (count, wave) = (self.waves.len(), &mut self.waves[index]);
        let gathered = &self.at_barrier[wave.passes as usize % 2];
        wave.views.observed.join(&gathered.observed, count);
        wave.views.acquired.join(&gathered.acquired, count);
        (wave.passes, wave.is_after_barrier, wave.fence_since_lock) = (wave.passes + 1, true, None);
    }

    /// A wave executes a wait or an operation on a cache.
    pub(crate) fn fence(&mut self, index: usize, inst: &Inst) {
        let counter = if self.chip.generation() == Generation::Gfx9 { Counter::Load } else { Counter::Store };
        let wave = &mut self.waves[index];
        if inst.waits().get(counter) == Some(0) {
            wave.unwaited = NEVER;
        }
        let Some(fence) = CacheFence::of(inst) else { return };
        let is_part_of_barrier = std::mem::take(&mut wave.is_after_barrier);
        self.has_reason_to_release |= fence.is_device_wide || !is_part_of_barrier;
        wave.unfenced_volatile = NEVER;
        let scope = if fence.is_device_wide { Scope::Device } else { Scope::Workgroup };
        wave.fence_since_lock = wave.fence_since_lock.map(|widest| widest.max(scope));
        if !fence.is_device_wide {
            wave.has_narrow_fence |= !is_part_of_barrier && wave.unfenced != NEVER;
        } else if !self.chip.is_gfx94x() {
            (wave.unfenced, wave.has_narrow_fence) = (NEVER, false);
        } else if !fence.invalidates {
            // The whole workgroup has its stores in the cache that is written back.
            self.waves.iter_mut().for_each(|wave| wave.unfenced = NEVER);
        }
        if fence.invalidates {
            self.acquire(index, fence.is_device_wide);
        }
    }

    pub(crate) fn acquire(&mut self, index: usize, is_device_wide: bool) {
        let Views { observed, acquired } = &mut self.waves[index].views;
        if is_device_wide {
            acquired.others = observed.others.clone();
            self.acquired_by_any.join(&acquired.others);
        } else if acquired.own_workgroup != observed.own_workgroup {
            acquired.others.join(&self.acquired_by_any);
            observed.others.join(&acquired.others);
        }
        acquired.own_workgroup = observed.own_workgroup;
    }

    /// A wave has read a value with which `released` was released.
    pub(crate) fn observe(&mut self, index: usize, released: &Clock) {
        let (count, observed) = (self.waves.len(), &mut self.waves[index].views.observed);
        observed.others.join(released);
        if let Some(times) = released.get(self.workgroup) {
            observed.join_own(&times[count..]);
        }
        if self.shares_cache {
            self.acquire(index, false);
        }
    }

    /// A wave is about to write. Returns what a wave that reads the new value may learn: the accesses that have come far
    /// enough, and this write itself if that holds for all before it.
    pub(crate) fn release(&mut self, index: usize, is_in_lds: bool) -> Clock {
        let (wave, count) = (&self.waves[index], self.waves.len());
        let known = &wave.views.observed;
        let mut times = [0; 2 * MAX_WAVES];
        let (for_others, for_own) = times[..2 * count].split_at_mut(count);
        for_own.copy_from_slice(&known.own_workgroup[..count]);
        for_own[index] = self.now.saturating_add(1);
        for_others.copy_from_slice(for_own);

        let unfinished = wave.unwaited.min(wave.unfenced_volatile);
        for_others[index] = for_others[index].min(unfinished);
        if !self.shares_cache && !is_in_lds {
            for_own[index] = for_others[index];
        }
        if self.chip.is_gfx94x() {
            for_others.iter_mut().zip(&self.waves).for_each(|(time, wave)| *time = wave.unfenced.min(*time));
        } else if wave.has_narrow_fence && self.chip.generation() >= Generation::Gfx12 {
            for_others[index] = for_others[index].min(wave.unfenced);
        }

        let (times, others) = (&times[..2 * count], known.others.clone());
        let wave = &mut self.waves[index];
        if !wave.released_with.is(&others) || wave.released.get(self.workgroup) != Some(times) {
            wave.released = others.clone();
            wave.released.join(&Clock::of(self.workgroup, times.into()));
            wave.released_with = others;
        }
        wave.released.clone()
    }

    /// A wave writes global memory, in a kernel that has releases. Call it after [`Self::release`].
    pub(crate) fn write(&mut self, index: usize, site: &Site, class: Class) {
        let (wave, now) = (&mut self.waves[index], self.now);
        for (since, applies) in [
            (&mut wave.unwaited, site.needs_wait),
            (&mut wave.unfenced_volatile, site.is_volatile_store),
            (&mut wave.unfenced, class.is_plain_store()),
        ] {
            if applies {
                *since = now.min(*since);
            }
        }
        if let Some(atomic) = site.atomic {
            let implied = if self.shares_cache { Scope::Workgroup } else { Scope::Wave };
            wave.fence_since_lock = (atomic == AtomicOp::CompareSwap).then_some(implied);
        }
        self.has_reason_to_release |= class.is_plain_store();
        wave.is_after_barrier = false;
    }

    pub(crate) fn fence_since_lock(&self, index: usize) -> Option<Scope> {
        self.waves[index].fence_since_lock
    }

    /// Starts a new time, so that a release can cover the accesses so far without those that follow.
    pub(crate) fn tick(&mut self) {
        self.now = self.now.saturating_add(1);
    }
}
