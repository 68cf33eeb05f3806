//! What the checks of one dispatch share between its threads.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use wavetap_emu::{Device, Dispatch, Memory, MemorySpace, Simd, Watch, Wave, lock};
use wavetap_findings::{Kind, Kinds, WavePosition};
use wavetap_isa::{Chip, Direction, Isa};

use crate::allocations::Allocations;
use crate::class::Class;
use crate::defect::{Address, Defect, DefectKey, Doubt, Place, Problem, Race};
use crate::kernel::KernelFacts;
use crate::race::{Actor, GlobalShadow, Layout};
use crate::sites::{Site, Sites};

/// Something about a site that only shows as the dispatch goes on.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Evidence {
    /// An atomic has read what this ambiguous store wrote, so it is taken for an atomic store.
    IsReadAtomically = 1,
    /// This plain load fetches the first guess for a compare-and-swap, which then checks it. Compilers emit such loads.
    SeedsCompareAndSwap = 2,
    /// This volatile store has followed a compare-and-swap, as one under a lock does.
    IsUnderLock = 4,
    /// It has done so with no fence in between.
    LacksWorkgroupAcquire = 8,
    /// It has done so with no fence for the whole device in between.
    LacksDeviceAcquire = 16,
    /// A value that this load has got in a race has been used.
    HasUsedRacingValue = 32,
    /// Several waves have made this load, and then one of them a store that races with it.
    PrecedesRacingStore = 64,
    /// The last wave of a workgroup has made this store.
    IsStoredByLastWave = 128,
}

/// The monitor of one dispatch.
pub struct DispatchChecker {
    pub(crate) kinds: Kinds,
    pub(crate) watch: Watch,
    pub(crate) kernel: Arc<KernelFacts>,
    pub(crate) allocations: Arc<Allocations>,
    pub(crate) memory: Arc<Memory>,
    pub(crate) chip: Chip,
    pub(crate) simd: Simd,
    pub(crate) lds_size: u32,
    /// Whether it can run on several threads.
    pub(crate) is_parallel: bool,
    /// How far from a buffer an access to unmapped memory still counts as meant for it.
    pub(crate) reach: u64,
    /// `None` if races are not looked for.
    pub(crate) layout: Option<Layout>,
    pub(crate) shadow: GlobalShadow,
    pub(crate) sites: Mutex<Sites>,
    /// The bits of [`Evidence`], by the number of a site.
    evidence: Box<[AtomicU8]>,
    workgroups: [u64; 3],
    found: Mutex<Found>,
}

#[derive(Default)]
struct Found {
    result: DispatchResult,
    positions: HashMap<DefectKey, usize>,
    /// The sites of each race, by its position.
    race_sites: HashMap<usize, [u16; 2]>,
}

/// What the checks have found in a dispatch.
#[derive(Default)]
pub struct DispatchResult {
    /// In the order in which they first happened.
    pub defects: Vec<Defect>,
    /// Sentences about what could not be checked.
    pub gaps: Vec<&'static str>,
}

impl DispatchChecker {
    /// Looks for findings of these `kinds` in one dispatch on `device`. The checks of the whole run are `of_run`, and
    /// those for later kernels can depend on what this one does. An access to unmapped memory counts as out of bounds
    /// if it is within `reach` bytes of a buffer, and is otherwise left as a fault.
    pub fn new(
        device: &Device,
        dispatch: &Dispatch,
        kernel: Arc<KernelFacts>,
        allocations: Arc<Allocations>,
        [kinds, of_run]: [Kinds; 2],
        reach: u64,
    ) -> Self {
        allocations.attach(device.memory());
        let workgroups =
            [0, 1, 2].map(|axis| u64::from(dispatch.grid[axis].div_ceil(dispatch.block[axis].max(1).into())));
        let wants_races = kinds.contains(Kind::Race);
        let layout = Layout::new(workgroups.into_iter().fold(1, u64::saturating_mul)).filter(|_| wants_races);
        // The values of racing loads are followed as undefined ones are.
        let undefined = kinds.contains(Kind::Uninitialized) || layout.is_some() && kernel.is_from_triton;
        let watch = Watch {
            exact_sizes: kinds.contains(Kind::OutOfBounds),
            global_writes: undefined || of_run.contains(Kind::Uninitialized),
            accesses: undefined || layout.is_some() || kernel.is_from_triton,
            barriers: layout.is_some() || kinds.contains(Kind::Barrier),
            fences: layout.is_some() && (kernel.polls_global_memory || kernel.polls_lds),
            undefined,
        };
        let sites = if layout.is_some() { 1 << u16::BITS } else { 0 };
        let checker = Self {
            kinds,
            watch,
            kernel,
            allocations,
            memory: device.memory().clone(),
            chip: device.target().chip(),
            simd: Simd::of(device.options().tier),
            lds_size: dispatch.lds_size,
            is_parallel: device.options().threads.get() > 1,
            reach,
            layout,
            shadow: GlobalShadow::default(),
            sites: Mutex::default(),
            evidence: (0..sites).map(|_| AtomicU8::new(0)).collect(),
            workgroups,
            found: Mutex::default(),
        };
        if wants_races && layout.is_none() {
            checker.add_gap("races were not looked for in a dispatch of 2^34 workgroups or more");
        }
        checker
    }

    /// Takes what has been found so far.
    pub fn finish(&self) -> DispatchResult {
        let Found { mut result, race_sites, .. } = std::mem::take(&mut *lock(&self.found));
        let mut positions = 0..;
        result.defects.retain(|defect| match (&defect.problem, positions.next().and_then(|it| race_sites.get(&it))) {
            (Problem::Race(race), Some(&sites)) => !self.is_excused(race, sites),
            _ => true,
        });
        result
    }

    /// Whether what looked like a race has turned out to be between atomics, or to do no harm.
    fn is_excused(&self, Race { classes, doubt, .. }: &Race, sites: [u16; 2]) -> bool {
        let has = |at: usize, evidence| self.has_evidence(sites[at], evidence);
        let (load, store) = if classes[0].writes() { (1, 0) } else { (0, 1) };
        let matters = has(load, Evidence::HasUsedRacingValue)
            || has(load, Evidence::PrecedesRacingStore) && has(store, Evidence::IsStoredByLastWave);
        if *doubt == Doubt::Replicated && !matters {
            return true;
        }
        let may_be_atomic = |class: Class| class.is_atomic() || class == Class::AmbiguousStore;
        (0..2).any(|at| match classes[at] {
            Class::AmbiguousStore => classes[1 - at] == Class::AmbiguousStore && has(at, Evidence::IsReadAtomically),
            Class::Load => may_be_atomic(classes[1 - at]) && has(at, Evidence::SeedsCompareAndSwap),
            _ => false,
        })
    }

    pub(crate) fn site(&self, wave: &Wave, pc: u64, direction: Direction) -> Site {
        let isa = Isa::new(self.chip, wave.size()).expect("the wave runs on this chip");
        let site = lock(&self.sites).get(wave, pc, direction, isa, &self.memory, &self.kernel);
        if site.number == Sites::OVERFLOW {
            self.add_gap("races were not looked for beyond the first 65,535 memory instructions of a dispatch");
        }
        site
    }

    pub(crate) fn has_evidence(&self, site: u16, evidence: Evidence) -> bool {
        self.evidence[usize::from(site)].load(Relaxed) & evidence as u8 != 0
    }

    pub(crate) fn add_evidence(&self, site: u16, evidence: Evidence) {
        if !self.has_evidence(site, evidence) {
            self.evidence[usize::from(site)].fetch_or(evidence as u8, Relaxed);
        }
    }

    pub(crate) fn has_found(&self, key: &DefectKey) -> bool {
        lock(&self.found).positions.contains_key(key)
    }

    /// Counts a defect, if its kind is looked for. `describe` is only called the first time.
    pub(crate) fn report(&self, key: DefectKey, describe: impl FnOnce() -> (Problem, Place)) {
        self.report_between(key, None, describe);
    }

    /// The same, with the two sites if it is a race.
    pub(crate) fn report_between(
        &self,
        key: DefectKey,
        sites: Option<[u16; 2]>,
        describe: impl FnOnce() -> (Problem, Place),
    ) {
        if !self.kinds.contains(key.kind) {
            return;
        }
        let Found { result: DispatchResult { defects, .. }, positions, race_sites } = &mut *lock(&self.found);
        let position = *positions.entry(key).or_insert_with(|| {
            let (problem, place) = describe();
            race_sites.extend(sites.map(|sites| (defects.len(), sites)));
            defects.push(Defect { problem, place, count: 0, key });
            defects.len() - 1
        });
        defects[position].count += 1;
    }

    pub(crate) fn add_gap(&self, gap: &'static str) {
        let gaps = &mut lock(&self.found).result.gaps;
        if !gaps.contains(&gap) {
            gaps.push(gap);
        }
    }

    /// Names a byte. One of scratch is given as the emulator lays it out, for waves of this many `lanes`.
    pub(crate) fn address(&self, space: MemorySpace, address: u64, lanes: u32) -> Address {
        let allocation = (space == MemorySpace::Global).then(|| self.allocations.at(address)).flatten();
        let in_lane = || address / u64::from(4 * lanes) * 4 + address % 4;
        Address { space, address: if space == MemorySpace::Scratch { in_lane() } else { address }, allocation }
    }

    /// The place of a site, with the wave if `actor` is a single one.
    pub(crate) fn place_of(&self, site: u16, actor: Option<Actor>) -> Place {
        let mut place = lock(&self.sites).numbered(site).1.clone();
        if let Some(Actor::Wave { workgroup, index }) = actor {
            let [x, y, _] = self.workgroups;
            let workgroup = [workgroup % x, workgroup / x % y, workgroup / x / y].map(|coordinate| coordinate as u32);
            place.wave = Some(WavePosition { workgroup, index: index as u32, lane: None });
        }
        place
    }
}
