//! The monitor of one workgroup, which hands each event of the emulator to the checks.

mod bounds;
mod races;
mod replicas;
mod uninitialized;

use std::sync::Arc;

use foldhash::HashMap;
use wavetap_emu::{FaultKind, MemoryAccess, Monitor, Purpose, Undefined, Watch, Wave, WorkgroupMonitor};
use wavetap_findings::Kind;
use wavetap_isa::{Direction, Inst};

use self::replicas::Replicas;
use self::uninitialized::Definedness;
use crate::allocations::Span;
use crate::defect::{DefectKey, Place, Problem, Use, place_key};
use crate::dispatch::DispatchChecker;
use crate::footprint::Footprint;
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
        let (sites, footprint, definedness, barriers, replicas) = Default::default();
        Box::new(WorkgroupChecker { dispatch: self, sites, footprint, definedness, detector, barriers, replicas })
    }
}

struct WorkgroupChecker {
    dispatch: Arc<DispatchChecker>,
    sites: KnownSites,
    footprint: Footprint,
    definedness: Definedness,
    detector: Option<Detector>,
    barriers: Barriers,
    replicas: Replicas,
}

/// Where waves have arrived at the workgroup's barrier.
#[derive(Default)]
struct Barriers {
    /// How often each wave has.
    arrivals: Vec<u64>,
    /// For the last even and the last odd round: its number from 1, and the first wave to arrive with its place's key.
    firsts: [(u64, u64, Place); 2],
}

/// The sites that a checker has met, which it finds with no lock. Each tends to stay with one buffer.
#[derive(Default)]
struct KnownSites {
    positions: HashMap<u64, usize>,
    sites: Vec<(Site, Span)>,
}

impl KnownSites {
    #[inline(always)]
    fn get(&mut self, dispatch: &DispatchChecker, wave: &Wave, access: &MemoryAccess) -> &mut (Site, Span) {
        // The address of an instruction is a multiple of four. A load into LDS is two sites.
        let key = place_key(wave, access.pc) ^ access.direction as u64;
        let position = self.positions.get(&key).copied().unwrap_or_else(|| {
            self.positions.insert(key, self.sites.len());
            self.sites.push((dispatch.site(wave, access.pc, access.direction), Span::default()));
            self.sites.len() - 1
        });
        &mut self.sites[position]
    }
}

impl Barriers {
    fn arrive(&mut self, dispatch: &DispatchChecker, wave: &Wave, pc: u64) {
        let (round, place) = (&mut self.arrivals[wave.index() as usize], place_key(wave, pc));
        *round += 1;
        match &mut self.firsts[*round as usize % 2] {
            first if first.0 != *round => *first = (*round, place, Place::of(wave, pc, None)),
            (_, other, first) if *other != place => {
                let key = DefectKey { kind: Kind::Barrier, place: place.max(*other), detail: place.min(*other) };
                dispatch.report(key, || (Problem::Barrier(first.clone()), Place::of(wave, pc, None)));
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
        self.replicas.start(waves);
        self.detector.iter_mut().for_each(|detector| detector.start(number, waves));
    }

    fn access(&mut self, wave: &Wave, access: &MemoryAccess) -> bool {
        let Self { dispatch, sites, footprint, definedness, detector, replicas, .. } = self;
        dispatch.simd.run(
            #[inline(always)]
            || {
                let (site, span) = sites.get(dispatch, wave, access);
                footprint.set(access.addresses, access.lanes, access.size, access.direction == Direction::Store);
                if let Some(detector) = detector.as_mut().filter(|_| site.number != Sites::OVERFLOW) {
                    if dispatch.kernel.is_from_triton {
                        replicas.begin_access(dispatch, wave, access, site);
                    }
                    races::check(dispatch, (detector, replicas), wave, access, site, span, footprint);
                }
                let is_defined =
                    !dispatch.watch.global_writes || definedness.access(dispatch, wave, access, site, span, footprint);
                is_defined && !replicas.has_racing_load()
            },
        )
    }

    fn undefined_at(
        &mut self,
        wave: &Wave,
        load: &MemoryAccess,
        lane: usize,
        address: u64,
        size: u32,
    ) -> Option<Undefined> {
        let (site, span) = self.sites.get(&self.dispatch, wave, load);
        self.dispatch.allocations.update_span(span, load.addresses[lane]);
        let undefined =
            self.definedness.undefined_at(wave, load, site, span, lane, address..address.saturating_add(size.into()));
        undefined.or_else(|| self.replicas.racing_value(site, address, size))
    }

    fn store_undefined(&mut self, wave: &Wave, store: &MemoryAccess, lane: usize, address: u64, value: Undefined) {
        let (_, span) = self.sites.get(&self.dispatch, wave, store);
        self.dispatch.allocations.update_span(span, address);
        self.definedness.store(&self.dispatch, wave, store, span, (lane, address), value);
    }

    fn use_undefined(&mut self, wave: &Wave, pc: u64, lane: Option<u32>, purpose: Purpose, value: Undefined) {
        uninitialized::report(&self.dispatch, wave, pc, lane, Use::Operand(purpose), value);
    }

    fn scatter(&mut self, wave: &Wave, access: &MemoryAccess) {
        bounds::check_neighbours(&self.dispatch, wave, access);
    }

    fn underrun(&mut self, wave: &Wave, access: &MemoryAccess, base: u64) {
        bounds::check_underrun(&self.dispatch, wave, access, base);
    }

    fn may_be_narrow_atomic(&self, pc: u64) -> bool {
        self.dispatch.kernel.may_be_narrow_atomic(pc)
    }

    fn excuse(&mut self, wave: &Wave, pc: u64, lane: Option<u32>, fault: &FaultKind) -> bool {
        bounds::excuse(&self.dispatch, wave, pc, lane, fault)
    }

    fn fence(&mut self, wave: &Wave, inst: &Inst) {
        self.detector.iter_mut().for_each(|it| it.fence(&self.dispatch.shadow, wave.index() as usize, inst));
    }

    fn arrive(&mut self, wave: &Wave, pc: u64) {
        // All waves of a Triton program take the same branches. But its compiler staggers them with barriers of its
        // own.
        if !self.dispatch.kernel.is_from_triton {
            self.barriers.arrive(&self.dispatch, wave, pc);
        }
        self.detector.iter_mut().for_each(|detector| detector.arrive(&self.dispatch.shadow, wave.index() as usize));
    }

    fn pass_barrier(&mut self, wave: &Wave) {
        if let Some(detector) = &mut self.detector {
            self.dispatch.simd.run(
                #[inline(always)]
                || detector.pass_barrier(wave.index() as usize),
            );
        }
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
