//! The accesses to one line that a later access can still race with.
//!
//! A plain store replaces all that went before it, and any access replaces the earlier ones of its class that it is
//! ordered after. Unordered accesses that do not race, such as loads, would pile up. So those of one site are merged
//! into an entry for "several waves", which stays exact as long as barriers are the only order.
//!
//! In that case, two unordered loads of a byte are also as good as any number: whoever stores it later races with at
//! least one of them. The same holds for atomics. So a history tells its owner when further accesses can be skipped.

use smallvec::SmallVec;

use super::clock::Time;
use super::order::{Knowledge, MAX_WAVES};
use crate::class::Class;

/// Who has made an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Actor {
    Wave { workgroup: u64, index: usize },
    SeveralWaves { workgroup: u64 },
    SeveralWorkgroups,
}

impl Actor {
    pub(crate) fn workgroup(self) -> Option<u64> {
        match self {
            Self::Wave { workgroup, .. } | Self::SeveralWaves { workgroup } => Some(workgroup),
            Self::SeveralWorkgroups => None,
        }
    }
}

/// An access in 64 bits. From the lowest on, they hold its class, its site, its wave, its time and its workgroup.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp(u64);

const SITE_SHIFT: u32 = 3;
const WAVE_SHIFT: u32 = 19;
const TIME_SHIFT: u32 = 25;
const SEVERAL_WAVES: u64 = MAX_WAVES as u64;
const SEVERAL_WORKGROUPS: u64 = SEVERAL_WAVES + 1;

impl Stamp {
    #[inline(always)]
    pub(crate) fn class(self) -> Class {
        Class::ALL[(self.0 as usize % 8).min(Class::ALL.len() - 1)]
    }

    #[inline(always)]
    pub(crate) fn site(self) -> u16 {
        (self.0 >> SITE_SHIFT) as u16
    }

    /// Its class and its site.
    #[inline(always)]
    fn instruction(self) -> u64 {
        self.0 & ((1 << WAVE_SHIFT) - 1)
    }

    #[inline(always)]
    fn wave(self) -> u64 {
        self.0 >> WAVE_SHIFT & 63
    }
}

/// How a dispatch divides the bits of a [`Stamp`] between times and workgroups.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    workgroup_shift: u32,
}

impl Layout {
    /// `None` if there are too many workgroups to leave room for times.
    pub(crate) fn new(workgroups: u64) -> Option<Self> {
        let workgroup_shift = workgroups.max(1).leading_zeros().min(TIME_SHIFT + Time::BITS - 1);
        (workgroup_shift > TIME_SHIFT + 4).then_some(Self { workgroup_shift })
    }

    /// The first time that does not fit.
    #[inline(always)]
    pub(crate) fn end_of_time(self) -> Time {
        1 << (self.workgroup_shift - TIME_SHIFT)
    }

    #[inline(always)]
    pub(crate) fn stamp(self, workgroup: u64, wave: usize, time: Time, site: u16, class: Class) -> Stamp {
        let place = (wave as u64) << WAVE_SHIFT | u64::from(site) << SITE_SHIFT | class as u64;
        Stamp(workgroup << self.workgroup_shift | u64::from(time) << TIME_SHIFT | place)
    }

    #[inline(always)]
    pub(crate) fn actor(self, stamp: Stamp) -> Actor {
        let workgroup = stamp.0 >> self.workgroup_shift;
        match stamp.wave() {
            SEVERAL_WORKGROUPS => Actor::SeveralWorkgroups,
            SEVERAL_WAVES => Actor::SeveralWaves { workgroup },
            index => Actor::Wave { workgroup, index: index as usize },
        }
    }

    #[inline(always)]
    fn time(self, stamp: Stamp) -> Time {
        (stamp.0 >> TIME_SHIFT) as Time & (self.end_of_time() - 1)
    }
}

/// An access that is being made.
pub(crate) struct Current<'a> {
    pub(crate) stamp: Stamp,
    pub(crate) layout: Layout,
    pub(crate) knowledge: &'a Knowledge,
    /// The kernel has releases, so it matters who exactly has made the last access.
    pub(crate) stays_exact: bool,
}

impl Current<'_> {
    /// Where an entry stands for several waves, knowing of one of them has to do.
    #[inline(always)]
    fn is_after(&self, earlier: Stamp, is_same_workgroup: bool) -> bool {
        let Knowledge { own_workgroup, others } = self.knowledge;
        let (time, wave) = (self.layout.time(earlier), earlier.wave());
        let times = match is_same_workgroup {
            true if wave == self.stamp.wave() => return true,
            true => own_workgroup,
            false if wave == SEVERAL_WORKGROUPS => {
                return others.reaches_beyond(self.stamp.0 >> self.layout.workgroup_shift);
            }
            false => others.get(earlier.0 >> self.layout.workgroup_shift).map_or(&[][..], |it| &it[..it.len() / 2]),
        };
        match wave {
            SEVERAL_WAVES => times.iter().fold(0, |latest, &known| known.max(latest)) > time,
            _ => times.get(wave as usize).is_some_and(|&known| known > time),
        }
    }
}

/// Whether two accesses to one byte race if they are not ordered.
#[inline(always)]
fn conflict(one: Class, other: Class, is_same_workgroup: bool) -> bool {
    let may_be_atomic =
        |class: Class| class.is_atomic() && (is_same_workgroup || !class.is_narrow()) || class == Class::AmbiguousStore;
    let are_atomic = may_be_atomic(one) && may_be_atomic(other) && (one.is_atomic() || other.is_atomic());
    (one.writes() || other.writes()) && !are_atomic
}

/// How an earlier access to the same bytes stands to the current one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Meeting {
    Race,
    /// They are not ordered, and one is an ambiguous store that counts as atomic because the other is.
    Ambiguous,
    /// They are ordered. This is only told if one is atomic and the other is not, or if both can be under a lock.
    Ordered,
}

#[derive(Clone, Copy)]
struct Entry {
    stamp: Stamp,
    bytes: u64,
}

/// Those bytes of an access for which the history has no entry of another class.
#[derive(Clone, Copy)]
pub(crate) struct Alike {
    pub(crate) bytes: u64,
    /// The ones that another wave has accessed with no order between the two.
    pub(crate) of_other_waves: u64,
    /// The same for a wave of another workgroup.
    pub(crate) of_other_workgroups: u64,
}

#[derive(Default)]
pub(crate) struct History(SmallVec<[Entry; 2]>);

impl History {
    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    /// Adds an access to some bytes. `meet` hears of earlier accesses, with the bytes that they share.
    #[inline(always)]
    pub(crate) fn add(&mut self, current: &Current, bytes: u64, mut meet: impl FnMut(Meeting, Stamp, u64)) -> Alike {
        let (new, class) = (current.stamp, current.stamp.class());
        let mut alike = Alike { bytes, of_other_waves: 0, of_other_workgroups: 0 };
        let (mut covered, mut of_several_waves, mut of_several_workgroups, mut has_empty_entry) = (0, 0, 0, false);
        for Entry { stamp: old, bytes: old_bytes } in &mut self.0 {
            let (old, shared) = (*old, *old_bytes & bytes);
            if shared == 0 {
                continue;
            }
            let is_same_workgroup =
                (old.0 ^ new.0) >> current.layout.workgroup_shift == 0 && old.wave() != SEVERAL_WORKGROUPS;
            let is_ordered = current.is_after(old, is_same_workgroup);
            if old.class() != class {
                alike.bytes &= !shared;
            } else if !is_ordered {
                alike.of_other_waves |= shared;
                alike.of_other_workgroups |= if is_same_workgroup { 0 } else { shared };
            }
            if !is_ordered && conflict(old.class(), class, is_same_workgroup) {
                meet(Meeting::Race, old, shared);
            } else if old.class().is_atomic() != class.is_atomic()
                && (is_ordered || old.class().writes() || class.writes())
            {
                meet(if is_ordered { Meeting::Ordered } else { Meeting::Ambiguous }, old, shared);
            } else if current.stays_exact && is_ordered && [old.class(), class] == [Class::AmbiguousStore; 2] {
                meet(Meeting::Ordered, old, shared);
            }
            let stays = match old.instruction() == new.instruction() {
                _ if old == new => true,
                // A flag that may be atomic is set again and again while others poll it.
                _ if class.is_plain_store() => !is_ordered && class == Class::AmbiguousStore && old.class().is_atomic(),
                _ if is_ordered => old.class() != class,
                true if old.wave() == SEVERAL_WORKGROUPS => {
                    covered |= shared;
                    true
                }
                true => {
                    *if is_same_workgroup { &mut of_several_waves } else { &mut of_several_workgroups } |= shared;
                    false
                }
                false => true,
            };
            if !stays {
                *old_bytes &= !shared;
                has_empty_entry |= *old_bytes == 0;
            }
        }
        if has_empty_entry {
            self.0.retain(|entry| entry.bytes != 0);
        }
        self.insert(Stamp(new.0 & !(63 << WAVE_SHIFT) | SEVERAL_WAVES << WAVE_SHIFT), of_several_waves);
        self.insert(Stamp(new.instruction() | SEVERAL_WORKGROUPS << WAVE_SHIFT), of_several_workgroups);
        let merged = covered | of_several_waves | of_several_workgroups;
        self.insert(new, if current.stays_exact { bytes } else { bytes & !merged });
        alike.of_other_waves &= alike.bytes;
        alike.of_other_workgroups &= alike.bytes;
        alike
    }

    /// Adds an access to bytes that have had none.
    #[inline(always)]
    pub(crate) fn add_first(&mut self, stamp: Stamp, bytes: u64) {
        match self.0.last_mut() {
            Some(last) if last.stamp == stamp => last.bytes |= bytes,
            _ => self.0.push(Entry { stamp, bytes }),
        }
    }

    #[inline(always)]
    fn insert(&mut self, stamp: Stamp, bytes: u64) {
        if bytes != 0 {
            match self.0.iter_mut().rfind(|entry| entry.stamp == stamp) {
                Some(entry) => entry.bytes |= bytes,
                None => self.0.push(Entry { stamp, bytes }),
            }
        }
    }
}
