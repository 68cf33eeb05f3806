//! Turns what the race detector meets into defects, and finds the races between the lanes of one store.

use std::time::{Duration, Instant};

use smallvec::SmallVec;
use wavetap_emu::{MemoryAccess, MemorySpace, Wave, lanes_of, lock};
use wavetap_findings::Kind;
use wavetap_isa::{AtomicOp, Scope};

use super::replicas::Replicas;
use crate::allocations::Span;
use crate::class::Class;
use crate::defect::{DefectKey, Doubt, Place, Problem, Race, place_key};
use crate::dispatch::{DispatchChecker, Evidence};
use crate::footprint::Footprint;
use crate::lines::{LINE_SIZE, LineBytes, range_of};
use crate::race::{Access, Actor, Detector, Layout, Meeting, Stamp};
use crate::sites::Site;

/// How long another thread is given to make a store that it has announced.
const STORE_DELAY: Duration = Duration::from_millis(20);

#[inline(always)]
pub(super) fn check(
    dispatch: &DispatchChecker,
    (detector, replicas): (&mut Detector, &mut Replicas),
    wave: &Wave,
    access: &MemoryAccess,
    site: &Site,
    span: &mut Span,
    footprint: &Footprint,
) {
    if !detector.has_time() {
        return;
    }
    if let Some(fenced) = site.is_volatile_store.then(|| detector.fence_since_lock(wave.index() as usize)).flatten() {
        let lacking =
            [(Scope::Workgroup, Evidence::LacksWorkgroupAcquire), (Scope::Device, Evidence::LacksDeviceAcquire)];
        let lacking = lacking.into_iter().filter(|&(scope, _)| fenced < scope).map(|(_, evidence)| evidence);
        lacking.chain([Evidence::IsUnderLock]).for_each(|evidence| dispatch.add_evidence(site.number, evidence));
    }
    let (layout, workgroup) = detector.identity();
    let mut current = Current { dispatch, layout, workgroup, wave, access, site, replicas, reported: SmallVec::new() };
    // ROCm's `grid.sync()` has its fence before it polls, and none after. Programs cannot change that.
    let acquires = site.polls(access.space) && {
        dispatch.allocations.update_span(span, footprint.lines[0].address());
        span.allocation.as_ref().is_some_and(|it| it.belongs_to_runtime)
    };
    let described =
        Access { wave: wave.index() as usize, site, space: access.space, lines: &footprint.lines, acquires };
    detector.access(&dispatch.shadow, described, |meeting, earlier, shared| current.meet(meeting, earlier, shared));
    if footprint.has_overlap
        && current.class().is_plain_store()
        && access.space != MemorySpace::Scratch
        && !current.may_store_replicas()
    {
        current.check_lanes();
    }
}

/// The access that is being made.
struct Current<'a> {
    dispatch: &'a DispatchChecker,
    layout: Layout,
    workgroup: u64,
    wave: &'a Wave,
    access: &'a MemoryAccess<'a>,
    site: &'a Site,
    replicas: &'a mut Replicas,
    /// Each race counts once for the access, however many lines it has.
    reported: SmallVec<[DefectKey; 2]>,
}

impl Current<'_> {
    fn class(&self) -> Class {
        self.site.class(self.access.space)
    }

    /// Triton has every lane that holds a copy of a value store it to LDS, and any of the copies will do.
    fn may_store_replicas(&self) -> bool {
        self.dispatch.kernel.is_from_triton && self.access.space == MemorySpace::Lds
    }

    #[inline(never)]
    fn meet(&mut self, meeting: Meeting, earlier: Stamp, shared: LineBytes) {
        let (actor, classes) = (self.layout.actor(earlier), [self.class(), earlier.class()]);
        let is_own = |actor| actor == Actor::Wave { workgroup: self.workgroup, index: self.wave.index() as usize };
        match classes {
            [_, Class::Load]
                if self.site.atomic == Some(AtomicOp::CompareSwap)
                    && (is_own(actor) || !matches!(actor, Actor::Wave { .. })) =>
            {
                self.dispatch.add_evidence(earlier.site(), Evidence::SeedsCompareAndSwap);
            }
            [atomic, Class::AmbiguousStore] if atomic.is_atomic() && self.site.returns => {
                self.dispatch.add_evidence(earlier.site(), Evidence::IsReadAtomically);
            }
            [Class::AmbiguousStore, Class::DeviceLoad] => {
                self.dispatch.add_evidence(self.site.number, Evidence::IsReadAtomically);
            }
            _ => {}
        }
        let within = if actor.workgroup() == Some(self.workgroup) { Scope::Workgroup } else { Scope::Device };
        let is_race = match meeting {
            Meeting::Race => true,
            Meeting::Ambiguous => self.is_volatile_race(earlier),
            Meeting::Ordered => !is_own(actor) && self.is_badly_locked(earlier, within),
        };
        if !is_race {
            return;
        }
        let are_stores = classes.iter().all(|class| class.is_plain_store());
        let is_same_value = are_stores && self.rewrites(shared, self.key(earlier.site(), within, Doubt::None), within);
        // Each wave that rings a signal's doorbell writes its mailbox, with an atomic that can look like a plain store.
        let is_runtimes = || {
            self.dispatch
                .address(self.access.space, shared.address(), 1)
                .allocation
                .is_some_and(|it| it.belongs_to_runtime)
        };
        if is_same_value && (self.may_store_replicas() || is_runtimes()) {
            return;
        }
        let pair = ([self.site.number, earlier.site()], classes);
        let doubt = if is_same_value {
            Doubt::SameValue
        } else if within == Scope::Workgroup
            && self.replicas.doubts(self.dispatch, pair, actor, (self.access.space, shared))
        {
            Doubt::Replicated
        } else {
            Doubt::None
        };
        let address = shared.address();
        let lane = lanes_of(self.access.lanes).find(|&lane| range_of(self.access, lane).contains(&address));
        let place = |dispatch: &DispatchChecker| dispatch.place_of(earlier.site(), Some(actor));
        self.report(earlier.site(), earlier.class(), (within, doubt), (address, lane), place);
    }

    /// Kernels use volatile stores for flags, as they would atomic ones. gfx12 shows the difference, so there such a store
    /// does race with an atomic that cannot be waiting for it: one that returns nothing, or a load outside every loop.
    fn is_volatile_race(&self, earlier: Stamp) -> bool {
        let sites = lock(&self.dispatch.sites);
        let (earlier, place) = sites.numbered(earlier.site());
        let (atomic, pc, is_in_call) = match (self.site.is_volatile_store, earlier.is_volatile_store) {
            (true, _) => (earlier, place.pc, !place.callers.is_empty()),
            (_, true) => (self.site, self.access.pc, self.wave.callers().next().is_some()),
            _ => return false,
        };
        let may_repeat = is_in_call || !self.dispatch.kernel.single_loads.contains(&pc);
        if atomic.atomic.is_some() { !atomic.returns } else { atomic.returns && !may_repeat }
    }

    /// A volatile store bypasses the caches, so it is ordered after a lock even with no fence between the two. The source
    /// still has a race then, and it is one whichever of two such stores has got the lock first.
    fn is_badly_locked(&self, earlier: Stamp, within: Scope) -> bool {
        let lack =
            if within == Scope::Workgroup { Evidence::LacksWorkgroupAcquire } else { Evidence::LacksDeviceAcquire };
        let have = |evidence| [self.site.number, earlier.site()].map(|site| self.dispatch.has_evidence(site, evidence));
        have(Evidence::IsUnderLock) == [true; 2] && have(lack) != [false; 2]
    }

    /// Whether the store leaves `shared` as it is. The earlier store can be another thread's that is not made yet, so
    /// this waits for it, unless the `race` of different values is known already.
    fn rewrites(&self, shared: LineBytes, race: DefectKey, within: Scope) -> bool {
        let start = Instant::now();
        while !self.matches_memory(shared) {
            if within != Scope::Device
                || !self.dispatch.is_parallel
                || self.dispatch.has_found(&race)
                || start.elapsed() > STORE_DELAY
            {
                return false;
            }
            std::thread::yield_now();
        }
        true
    }

    fn matches_memory(&self, shared: LineBytes) -> bool {
        let (first, mut buffer) = (shared.address(), [0; LINE_SIZE as usize]);
        let len = (u64::BITS - shared.bytes.leading_zeros() - shared.bytes.trailing_zeros()) as usize;
        let memory = match self.access.space {
            MemorySpace::Lds => self.access.lds.get(first as usize..first as usize + len),
            _ => self.dispatch.memory.read(first, &mut buffer[..len]).ok().map(|()| &buffer[..len]),
        };
        let Some(memory) = memory else { return false };
        lanes_of(self.access.lanes).all(|lane| {
            let range = range_of(self.access, lane);
            let bytes = LineBytes::of_range(shared.line, &range).bytes & shared.bytes;
            let stored = if bytes != 0 { self.access.stored_by(lane) } else { [0; 16] };
            let mut addresses = lanes_of(bytes).map(|byte| shared.line * LINE_SIZE + byte as u64);
            addresses.all(|it| stored[(it - range.start) as usize] == memory[(it - first) as usize])
        })
    }

    /// The hardware does not say which of the lanes that store to one byte wins.
    #[cold]
    fn check_lanes(&mut self) {
        let access = self.access;
        let is_dropped =
            |lane: usize| access.space == MemorySpace::Lds && access.addresses[lane] >= access.lds.len() as u64;
        let mut lanes = SmallVec::<[usize; 64]>::from_iter(lanes_of(access.lanes).filter(|&lane| !is_dropped(lane)));
        lanes.sort_by_key(|&lane| access.addresses[lane]);
        let overlaps = lanes.windows(2).filter_map(|pair| {
            let (skipped, size) = (access.addresses[pair[1]] - access.addresses[pair[0]], access.size as usize);
            let skipped = usize::try_from(skipped).ok().filter(|&skipped| skipped < size)?;
            Some((access.stored_by(pair[0])[skipped..size] == access.stored_by(pair[1])[..size - skipped], pair))
        });
        let Some((is_same_value, &[other, lane])) = overlaps.min_by_key(|&(is_same_value, _)| is_same_value) else {
            return;
        };
        let earlier = Place::of(self.wave, access.pc, Some(other as u32));
        self.report(
            self.site.number,
            self.class(),
            (Scope::Wave, if is_same_value { Doubt::SameValue } else { Doubt::None }),
            (access.addresses[lane], Some(lane)),
            |_| earlier,
        );
    }

    /// Races of one pair of sites are repeats, whichever comes first.
    fn key(&self, other_site: u16, within: Scope, doubt: Doubt) -> DefectKey {
        let other = &lock(&self.dispatch.sites).numbered(other_site).1.key();
        let place = place_key(self.wave, self.access.pc);
        let variant = (doubt as u64) << 62 | u64::from(within == Scope::Wave) << 61;
        DefectKey { kind: Kind::Race, place: place.max(*other), detail: place.min(*other) ^ variant }
    }

    fn report(
        &mut self,
        other_site: u16,
        other_class: Class,
        (within, doubt): (Scope, Doubt),
        (address, lane): (u64, Option<usize>),
        earlier: impl FnOnce(&DispatchChecker) -> Place,
    ) {
        let Self { dispatch, wave, access, .. } = *self;
        let key = self.key(other_site, within, doubt);
        if self.reported.contains(&key) {
            return;
        }
        self.reported.push(key);
        dispatch.report_between(key, Some([self.site.number, other_site]), || {
            let (address, classes) = (dispatch.address(access.space, address, 0), [self.class(), other_class]);
            let race = Race { address, classes, earlier: earlier(dispatch), within, doubt };
            (Problem::Race(Box::new(race)), Place::of(wave, access.pc, lane.map(|lane| lane as u32)))
        });
    }
}
