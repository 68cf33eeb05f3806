//! Finds accesses to the same bytes with no order between them.

mod clock;
mod history;
mod lds;
mod order;
mod shadow;

use wavetap_emu::{MemorySpace, lock};
use wavetap_isa::{Chip, Inst, Scope};

use self::clock::Clock;
use self::history::Current;
pub(crate) use self::history::{Actor, Layout, Meeting, Stamp};
use self::lds::{LdsLine, Rounds};
use self::order::Order;
pub(crate) use self::shadow::GlobalShadow;
use self::shadow::{Histories, LINES_PER_PAGE, RecentPages, Releases};
use crate::class::Class;
use crate::kernel::KernelFacts;
use crate::lines::{LINE_SIZE, LineBytes};
use crate::sites::Site;

/// An access of one wave.
#[derive(Clone, Copy)]
pub(crate) struct Access<'a> {
    pub(crate) wave: usize,
    pub(crate) site: &'a Site,
    pub(crate) space: MemorySpace,
    pub(crate) lines: &'a [LineBytes],
    /// It is a poll that counts as having a fence after it.
    pub(crate) acquires: bool,
}

/// Follows the accesses of one workgroup after another.
pub(crate) struct Detector {
    layout: Layout,
    order: Order,
    /// Whether a write to each kind of memory can be a release that something acquires.
    releases_in_lds: bool,
    releases_in_global_memory: bool,
    has_device_fence: bool,
    lds: Vec<LdsLine>,
    lds_releases: Releases,
    /// Rounds count on from one workgroup to the next, so that LDS need not be cleared.
    first_round: u64,
    last_round: u64,
    pages: RecentPages,
    /// A wave, and the global memory that it has just polled. What was released there is fetched only after the load,
    /// since another thread can release and write at any moment.
    polled: (usize, Vec<LineBytes>),
    /// That poll counts as having a fence after it.
    poll_acquires: bool,
}

impl Detector {
    pub(crate) fn new(layout: Layout, chip: Chip, kernel: &KernelFacts, lds_size: u32) -> Self {
        Self {
            layout,
            order: Order::new(chip, !kernel.spans_compute_units),
            releases_in_lds: kernel.polls_lds,
            releases_in_global_memory: kernel.polls_global_memory,
            has_device_fence: kernel.has_device_fence,
            lds: (0..u64::from(lds_size).div_ceil(LINE_SIZE)).map(|_| LdsLine::default()).collect(),
            lds_releases: Releases::default(),
            first_round: 0,
            last_round: 0,
            pages: RecentPages::default(),
            polled: Default::default(),
            poll_acquires: false,
        }
    }

    pub(crate) fn start(&mut self, workgroup: u64, waves: usize) {
        self.order.start(workgroup, waves);
        self.first_round = self.last_round + 1;
        self.lds_releases.clear();
        self.polled.1.clear();
        self.poll_acquires = false;
    }

    /// How its stamps are laid out, and the number of its workgroup.
    #[inline(always)]
    pub(crate) fn identity(&self) -> (Layout, u64) {
        (self.layout, self.order.workgroup)
    }

    /// False once the workgroup's time no longer fits into a stamp. Its accesses are then left out.
    #[inline(always)]
    pub(crate) fn has_time(&self) -> bool {
        self.order.now < self.layout.end_of_time() - 2
    }

    pub(crate) fn arrive(&mut self, shadow: &GlobalShadow, wave: usize) {
        self.finish_poll(shadow);
        self.order.arrive(wave);
    }

    #[inline(always)]
    pub(crate) fn pass_barrier(&mut self, wave: usize) {
        self.order.pass_barrier(wave);
    }

    pub(crate) fn fence(&mut self, shadow: &GlobalShadow, wave: usize, inst: &Inst) {
        self.finish_poll(shadow);
        self.order.fence(wave, inst);
    }

    /// If a wave seems to hold a lock, the scope of its widest fence since it has taken that.
    pub(crate) fn fence_since_lock(&self, wave: usize) -> Option<Scope> {
        self.order.fence_since_lock(wave)
    }

    /// `meet` hears of earlier accesses, with the bytes that they share with this one.
    #[inline(always)]
    pub(crate) fn access(
        &mut self,
        shadow: &GlobalShadow,
        access: Access,
        meet: impl FnMut(Meeting, Stamp, LineBytes),
    ) {
        self.finish_poll(shadow);
        match access.space {
            MemorySpace::Lds => self.access_lds(access, meet),
            MemorySpace::Global => self.access_global(shadow, access, meet),
            MemorySpace::Scratch => {}
        }
    }

    #[inline(always)]
    fn access_lds(
        &mut self,
        Access { wave, site, space, lines, .. }: Access,
        mut meet: impl FnMut(Meeting, Stamp, LineBytes),
    ) {
        let (order, class) = (&mut self.order, site.class(space));
        let (arrivals, passes) = order.rounds(wave);
        let rounds = Rounds { current: self.first_round + arrivals, first_unknown: self.first_round + passes };
        self.last_round = self.last_round.max(rounds.current);
        let current = Current {
            stamp: self.layout.stamp(order.workgroup, wave, order.now, site.number, class),
            layout: self.layout,
            knowledge: order.knowledge(wave, false),
            stays_exact: self.releases_in_lds,
        };
        for &LineBytes { line, bytes } in lines {
            let meet = |meeting, stamp, bytes| meet(meeting, stamp, LineBytes { line, bytes });
            if let Some(shadow) = self.lds.get_mut(line as usize) {
                shadow.add(&current, (wave as u8, class, rounds), bytes, meet);
            }
        }
        if class.is_atomic() && self.releases_in_lds {
            let released = order.release(wave, true);
            order.tick();
            for &line in lines {
                self.lds_releases.at(line).filter(|_| site.returns).for_each(|clock| order.observe(wave, clock));
                self.lds_releases.set(line, &released, |_| true);
            }
        }
    }

    #[inline(always)]
    fn access_global(
        &mut self,
        shadow: &GlobalShadow,
        Access { wave, site, space, lines, acquires }: Access,
        mut meet: impl FnMut(Meeting, Stamp, LineBytes),
    ) {
        let (order, class) = (&mut self.order, site.class(space));
        let is_ordering_write = class.writes() && self.releases_in_global_memory;
        let mut released = None;
        if is_ordering_write {
            order.tick();
            // The sums of a histogram would each collect a clock of all workgroups, which nothing needs.
            let is_flag = matches!(lines, [only] if only.bytes.count_ones() <= 8);
            let may_release = class != Class::Store && (is_flag || order.has_reason_to_release);
            released = may_release.then(|| order.release(wave, false));
            order.write(wave, site, class);
        }
        let current = Current {
            stamp: self.layout.stamp(order.workgroup, wave, order.now, site.number, class),
            layout: self.layout,
            knowledge: order.knowledge(wave, !class.is_atomic() && !site.is_volatile_store),
            stays_exact: self.releases_in_global_memory,
        };
        // An update passes on what it finds. Without a fence that reaches them, other workgroups cannot make use of it.
        let is_kept =
            |old: &Clock| site.atomic.is_some() && (self.has_device_fence || !old.reaches_beyond(order.workgroup));
        let can_skip = class == Class::Load && !current.stays_exact;
        let mut rest = lines;
        loop {
            let skipped = |line: &&LineBytes| can_skip && self.pages.get(shadow, line.line).is_widely_read(**line);
            rest = &rest[rest.iter().take_while(skipped).count()..];
            let Some(first) = rest.first() else { break };
            let page = self.pages.get(shadow, first.line);
            let in_page;
            (in_page, rest) = rest
                .split_at(rest.iter().take_while(|it| it.line / LINES_PER_PAGE == first.line / LINES_PER_PAGE).count());
            let Histories { lines: histories, releases } = &mut *lock(&page.histories);
            for &touched @ LineBytes { line, bytes } in in_page {
                if can_skip && page.is_widely_read(touched) {
                    continue;
                }
                let history = &mut histories[(line % LINES_PER_PAGE) as usize];
                let alike = history
                    .add(&current, bytes, |meeting, stamp, bytes| meet(meeting, stamp, LineBytes { line, bytes }));
                page.set_widely_read(touched, if can_skip { alike.of_other_workgroups } else { 0 });
                if let Some(released) = &released {
                    releases.set(touched, released, is_kept);
                }
            }
        }
        if is_ordering_write {
            order.tick();
        }
        if site.polls(space) && self.releases_in_global_memory {
            (self.polled.0, self.poll_acquires) = (wave, acquires);
            self.polled.1.extend(lines);
        }
    }

    #[inline(always)]
    fn finish_poll(&mut self, shadow: &GlobalShadow) {
        while let Some(line) = self.polled.1.pop() {
            let page = lock(&self.pages.get(shadow, line.line).histories);
            page.releases.at(line).for_each(|clock| self.order.observe(self.polled.0, clock));
        }
        if std::mem::take(&mut self.poll_acquires) {
            self.order.acquire(self.polled.0, true);
        }
    }
}
