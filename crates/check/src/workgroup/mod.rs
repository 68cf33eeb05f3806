//! The monitor of one workgroup, which hands each event of the emulator to the checks.

mod bounds;
mod races;
mod uninitialized;

use std::sync::Arc;

use foldhash::HashMap;
use wavetap_emu::{FaultKind, MemoryAccess, Monitor, Purpose, Undefined, Watch, Wave, WorkgroupMonitor};
use wavetap_findings::Kind;
use wavetap_isa::{Direction, Inst, Isa};

use self::uninitialized::Definedness;
use crate::allocations::Span;
use crate::defect::{DefectKey, Place, Problem, Use, place_key};
use crate::dispatch::DispatchChecker;
use crate::lines::Footprint;
use crate::lock;
use crate::race::Detector;
use crate::sites::{Site, Sites};

impl Monitor for DispatchChecker {
    fn watch(&self) -> Watch {
        self.watch
    }

    fn replaced_functions(&self) -> &[u64] {
        &self.kernel.heap_functions
    }

    fn for_workgroups(self: Arc<Self>) -> Box<dyn WorkgroupMonitor> {
        let detector = self.layout.map(|layout| Detector::new(layout, self.chip, &self.kernel, self.lds_size));
        let (sites, footprint, definedness, barriers) = Default::default();
        Box::new(WorkgroupChecker { dispatch: self, sites, footprint, definedness, detector, barriers })
    }
}

struct WorkgroupChecker {
    dispatch: Arc<DispatchChecker>,
    /// The sites that it has met, which it finds with no lock. Each tends to stay with one buffer.
    sites: HashMap<(u64, Direction), (Site, Span)>,
    footprint: Footprint,
    definedness: Definedness,
    detector: Option<Detector>,
    barriers: Barriers,
}

/// Where waves have arrived at the workgroup's barrier.
#[derive(Default)]
struct Barriers {
    /// How often each wave has.
    arrivals: Vec<u64>,
    /// For the last even and the last odd round: its number from 1, and the first wave to arrive with its place's key.
    firsts: [(u64, u64, Place); 2],
}

#[inline(always)]
fn site_of<'a>(
    sites: &'a mut HashMap<(u64, Direction), (Site, Span)>,
    dispatch: &DispatchChecker,
    wave: &Wave,
    access: &MemoryAccess,
) -> &'a mut (Site, Span) {
    sites.entry((place_key(wave, access.pc), access.direction)).or_insert_with(|| {
        let isa = Isa::new(dispatch.chip, wave.size()).expect("the wave runs on this chip");
        let site = lock(&dispatch.sites).get(wave, access.pc, access.direction, isa, &dispatch.memory);
        if site.number == Sites::OVERFLOW {
            dispatch.add_gap("races were not looked for beyond the first 65,535 memory instructions of a dispatch");
        }
        (site, Span::default())
    })
}

impl WorkgroupChecker {
    fn arrive(&mut self, wave: &Wave, pc: u64) {
        let Barriers { arrivals, firsts } = &mut self.barriers;
        let (round, place) = (&mut arrivals[wave.index() as usize], place_key(wave, pc));
        *round += 1;
        match &mut firsts[*round as usize % 2] {
            first if first.0 != *round => *first = (*round, place, Place::of(wave, pc, None)),
            (_, other, first) if *other != place => {
                let key = DefectKey { kind: Kind::Barrier, place: place.max(*other), detail: place.min(*other) };
                self.dispatch.report(key, || (Problem::Barrier(first.clone()), Place::of(wave, pc, None)));
            }
            _ => {}
        }
    }
}

impl WorkgroupMonitor for WorkgroupChecker {
    fn start(&mut self, number: u64, waves: usize) {
        self.barriers.arrivals.clear();
        self.barriers.arrivals.resize(waves, 0);
        self.barriers.firsts.iter_mut().for_each(|(round, ..)| *round = 0);
        self.definedness.start(waves);
        self.detector.iter_mut().for_each(|detector| detector.start(number, waves));
    }

    fn access(&mut self, wave: &Wave, access: &MemoryAccess) -> bool {
        let Self { dispatch, sites, footprint, definedness, detector, .. } = self;
        let (site, span) = site_of(sites, dispatch, wave, access);
        footprint.set(access.addresses, access.lanes, access.size);
        if let Some(detector) = detector.as_mut().filter(|_| site.number != Sites::OVERFLOW) {
            races::check(dispatch, detector, wave, access, site, footprint);
            // ROCm's `grid.sync()` has its fence before it polls, and none after. Programs cannot change that.
            if let Some(address) = detector.polled_address() {
                dispatch.allocations.update_span(span, address);
                if span.allocation.as_ref().is_some_and(|it| it.belongs_to_runtime) {
                    detector.acquire_after_poll();
                }
            }
        }
        !dispatch.watch.global_writes || definedness.access(dispatch, wave, access, site, span, footprint)
    }

    fn undefined_at(
        &mut self,
        wave: &Wave,
        load: &MemoryAccess,
        lane: usize,
        address: u64,
        size: u32,
    ) -> Option<Undefined> {
        let (site, span) = site_of(&mut self.sites, &self.dispatch, wave, load);
        self.dispatch.allocations.update_span(span, load.addresses[lane]);
        self.definedness.undefined_at(wave, load, site, span, lane, address..address.saturating_add(size.into()))
    }

    fn store_undefined(&mut self, wave: &Wave, store: &MemoryAccess, lane: usize, address: u64, value: Undefined) {
        let (_, span) = site_of(&mut self.sites, &self.dispatch, wave, store);
        self.dispatch.allocations.update_span(span, address);
        self.definedness.store(&self.dispatch, wave, store, span, (lane, address), value);
    }

    fn use_undefined(&mut self, wave: &Wave, pc: u64, lane: Option<u32>, purpose: Purpose, value: Undefined) {
        uninitialized::report(&self.dispatch, wave, pc, lane, Use::Operand(purpose), value);
    }

    fn scatter(&mut self, wave: &Wave, access: &MemoryAccess) {
        bounds::check_neighbours(&self.dispatch, wave, access);
    }

    fn excuse(&mut self, wave: &Wave, pc: u64, lane: Option<u32>, fault: &FaultKind) -> bool {
        bounds::excuse(&self.dispatch, wave, pc, lane, fault)
    }

    fn synchronize(&mut self, wave: &Wave, pc: u64, inst: &Inst) {
        let (index, is_barrier) = (wave.index() as usize, inst.waits().is_empty() && inst.cache_operation().is_none());
        if is_barrier {
            self.arrive(wave, pc);
        }
        match &mut self.detector {
            Some(detector) if is_barrier => detector.arrive(&self.dispatch.shadow, index),
            Some(detector) => detector.fence(&self.dispatch.shadow, index, inst),
            None => {}
        }
    }

    fn pass_barrier(&mut self, wave: &Wave) {
        self.detector.iter_mut().for_each(|detector| detector.pass_barrier(wave.index() as usize));
    }

    fn end(&mut self, wave: &Wave) {
        if let Some(detector) = &mut self.detector {
            detector.arrive(&self.dispatch.shadow, wave.index() as usize);
            if !detector.has_time() {
                self.dispatch
                    .add_gap("races were not looked for late in workgroups with very many barriers and atomics");
            }
        }
    }

    fn call(&mut self, wave: &Wave, function: u64, lane: u32, argument: u64) -> u64 {
        bounds::call_heap(&self.dispatch, wave, function, lane, argument)
    }
}
