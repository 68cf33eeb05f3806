//! Which workgroup a host thread runs next.
//!
//! Workgroups start in order, and normally there is one in flight for each thread: memory does not grow with the
//! grid, and a workgroup's registers stay in the host's cache. But workgroups may wait for others that have not
//! started, as at a grid barrier. So when all in flight have had their turn and none has finished, twice as many are
//! let in, up to what the GPU holds. That happens soon if they look like waiting, and late if they look busy.
//!
//! A deadlock is reported only on proof: each workgroup in flight has come back to an earlier state without changing
//! global memory, while no other did anything else, and none can be let in.

use std::collections::VecDeque;
use std::ops::Range;

use super::Options;
use super::group::{Group, Progress};
use super::plan::Plan;
use crate::fault::{Fault, FaultKind};
use crate::state::Stats;

/// How much suspicion each workgroup in flight must earn before more are let in.
const PATIENCE: usize = 256;

pub(super) enum Job {
    /// Run these workgroups one after another, as long as each finishes in its first turn.
    Start(Range<u64>),
    Resume(Box<Group>),
}

pub(super) enum Stop {
    Pause,
    Fault(Box<Fault>),
}

pub(super) struct Schedule {
    pub(super) stats: Stats,
    fresh: Range<u64>,
    /// Workgroups that a thread took and did not get to, highest first.
    returned: Vec<Range<u64>>,
    parked: VecDeque<Box<Group>>,
    /// The workgroups in flight, parked or running.
    resident: usize,
    allowed: usize,
    threads: usize,
    capacity: usize,
    /// Grows with every turn since a workgroup last finished.
    suspicion: usize,
    /// Counts the times that `suspicion` has started again, and the workgroups that have had a turn since.
    inquiry: u64,
    heard: usize,
    /// Workgroups that wait for their neighbours must not be handed out in runs.
    any_waited: bool,
    /// Counts the turns in which something happened.
    epoch: u64,
    /// How many workgroups have been proved stuck in this epoch.
    stuck: usize,
    detect_deadlocks: bool,
    stop: Option<Stop>,
}

impl Schedule {
    pub(super) fn new(plan: &Plan, options: &Options) -> Self {
        let capacity = plan.capacity;
        let threads = options.threads.get().min(capacity);
        Self {
            stats: Stats::default(),
            fresh: 0..plan.groups,
            returned: Vec::new(),
            parked: VecDeque::new(),
            resident: 0,
            allowed: threads,
            threads,
            capacity,
            suspicion: 0,
            inquiry: 1,
            heard: 0,
            any_waited: false,
            epoch: 1,
            stuck: 0,
            detect_deadlocks: options.detect_deadlocks,
            stop: None,
        }
    }

    /// The next job, of at most `batch` workgroups. If there is none, every workgroup in flight has a thread.
    pub(super) fn take(&mut self, batch: u64) -> Option<Job> {
        if self.stop.is_some() {
            return None;
        }
        if self.resident < self.allowed && self.unstarted() > 0 {
            let share = (self.fresh.end - self.fresh.start) / (4 * self.threads as u64);
            let count = if self.any_waited { 1 } else { batch.min(share).max(1) };
            self.resident += 1;
            return Some(Job::Start(self.next_numbers(count)));
        }
        let mut group = self.parked.pop_front()?;
        group.taken_in = self.epoch;
        Some(Job::Resume(group))
    }

    /// Takes up to `count` of the first workgroups that have not started.
    pub(super) fn next_numbers(&mut self, count: u64) -> Range<u64> {
        let source = self.returned.last_mut().unwrap_or(&mut self.fresh);
        let taken = source.start..source.end.min(source.start + count);
        source.start = taken.end;
        self.returned.pop_if(|range| range.is_empty());
        taken
    }

    /// Takes back the part of a [`Job::Start`] that did not start.
    pub(super) fn give_back(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.returned.insert(self.returned.partition_point(|other| other.start > range.start), range);
        }
    }

    /// A job has ended with no workgroup left in flight.
    pub(super) fn finish(&mut self) {
        self.resident -= 1;
        self.allowed = (self.allowed - 1).max(self.threads);
        (self.epoch, self.stuck) = (self.epoch + 1, 0);
        self.clear_suspicion();
    }

    fn clear_suspicion(&mut self) {
        (self.suspicion, self.inquiry, self.heard) = (0, self.inquiry + 1, 0);
    }

    /// Puts a workgroup in line for another turn. True if all seem to wait for the host, which a thread should yield to.
    pub(super) fn park(&mut self, mut group: Box<Group>, progress: Progress) -> bool {
        if progress != Progress::Stuck {
            (self.epoch, self.stuck) = (self.epoch + 1, 0);
        } else if group.taken_in == self.epoch && group.stuck_in != self.epoch {
            group.stuck_in = self.epoch;
            self.stuck += 1;
        }
        let waits = matches!(progress, Progress::Waiting | Progress::Stuck);
        self.any_waited |= waits;
        self.suspicion += match progress {
            Progress::Busy => 1,
            Progress::Polling => PATIENCE / 16,
            _ => PATIENCE,
        };
        self.heard += usize::from(std::mem::replace(&mut group.heard_in, self.inquiry) != self.inquiry);
        self.parked.push_back(group);
        if self.suspicion < self.resident * PATIENCE {
            return false;
        } else if self.heard < self.resident {
            // They may all be waiting for a workgroup whose thread the host has put aside. More of them would not help.
            return waits && self.parked.len() < self.resident;
        }
        // A workgroup that later ones have overtaken may be the one that they wait for, so it gets in whatever the capacity.
        let is_overtaken = |next: &Range<u64>| self.parked.iter().any(|group| group.number > next.start);
        if self.unstarted() > 0 && self.resident < self.capacity || self.returned.last().is_some_and(is_overtaken) {
            self.allowed = (2 * self.resident).min(self.capacity).max(self.resident + 1).max(self.threads);
            self.clear_suspicion();
            return false;
        }
        if self.detect_deadlocks && self.stuck == self.resident {
            let first = self.parked.iter().min_by_key(|group| group.number);
            if let Some(fault) = first.map(|group| group.fault(FaultKind::Deadlock)) {
                self.fail(fault);
            }
        }
        self.clear_suspicion();
        waits
    }

    /// The first fault is the one that counts.
    pub(super) fn fail(&mut self, fault: Box<Fault>) {
        if !matches!(self.stop, Some(Stop::Fault(_))) {
            self.stop = Some(Stop::Fault(fault));
        }
    }

    pub(super) fn pause(&mut self) {
        self.stop.get_or_insert(Stop::Pause);
    }

    pub(super) fn resume(&mut self) {
        self.stop.take_if(|stop| matches!(stop, Stop::Pause));
        (self.epoch, self.stuck) = (self.epoch + 1, 0);
    }

    pub(super) fn stop(&self) -> Option<&Stop> {
        self.stop.as_ref()
    }

    pub(super) fn is_finished(&self) -> bool {
        self.resident == 0 && self.unstarted() == 0
    }

    pub(super) fn unstarted(&self) -> u64 {
        self.returned.iter().chain([&self.fresh]).map(|range| range.end - range.start).sum()
    }

    pub(super) fn parked(&self) -> impl Iterator<Item = &Group> {
        self.parked.iter().map(|group| &**group)
    }
}

/// A debugger hands out the turns itself. It keeps all workgroups parked, in the order of the grid.
impl Schedule {
    pub(super) fn sort(&mut self) {
        self.parked.make_contiguous().sort_by_key(|group| group.number);
    }

    pub(super) fn resident(&self) -> usize {
        self.resident
    }

    /// Whether another workgroup can start, on a GPU that holds `limit`.
    pub(super) fn has_room(&self, limit: usize) -> bool {
        self.resident < limit.clamp(1, self.capacity) && self.unstarted() > 0
    }

    pub(super) fn admit(&mut self, group: Box<Group>) {
        self.parked.insert(self.parked.partition_point(|other| other.number < group.number), group);
        self.resident += 1;
    }

    /// Takes out the workgroups that have finished.
    pub(super) fn retire(&mut self) -> VecDeque<Box<Group>> {
        let finished;
        (finished, self.parked) = std::mem::take(&mut self.parked).into_iter().partition(|group| group.is_finished());
        self.resident = self.parked.len();
        finished
    }

    pub(super) fn parked_mut(&mut self) -> impl Iterator<Item = &mut Group> {
        self.parked.iter_mut().map(|group| &mut **group)
    }

    pub(super) fn find(&mut self, number: u64) -> Option<&mut Group> {
        let index = self.parked.binary_search_by_key(&number, |group| group.number).ok()?;
        Some(&mut self.parked[index])
    }
}
