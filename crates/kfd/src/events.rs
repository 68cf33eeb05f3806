//! Events: how a GPU wakes a thread of the program.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use zerocopy::transmute;

use crate::abi::{CreateEvent, Errno, EventData, MemoryException, event_type};
use crate::memory::Allocation;
use crate::os::lock;

/// Signal events have IDs below this, which are also their slots in the event page.
const SLOTS: u32 = 4096;
const UNSIGNALLED: u64 = u64::MAX;

#[derive(Default)]
pub(crate) struct Events(Mutex<Table>);

#[derive(Default)]
struct Table {
    events: BTreeMap<u32, Event>,
    /// A wave marks an event's slot here before it interrupts.
    page: Option<&'static [AtomicU64]>,
}

impl Table {
    fn interrupt(&mut self) {
        let Some(page) = self.page else { return };
        for (&id, event) in self.events.range_mut(..SLOTS) {
            let slot = &page[id as usize];
            if slot.load(Ordering::Acquire) != UNSIGNALLED {
                slot.store(UNSIGNALLED, Ordering::SeqCst);
                event.set();
            }
        }
    }
}

struct Event {
    event_type: u32,
    auto_reset: bool,
    signalled: bool,
    /// Counts the times that it was set, from 1. A waiter that passes an older age has missed a time, and
    /// returns at once.
    age: u64,
    /// The thread that a wait has last told of the event, and the age at that time. ROCr's thread for asynchronous
    /// handlers can forget the ages that it was told, and would then never sleep again.
    told: Option<(libc::pthread_t, u64)>,
    fault: Option<MemoryException>,
    waiters: Vec<Arc<Condvar>>,
}

impl Event {
    fn set(&mut self) -> Wakeups {
        self.signalled = !self.auto_reset || self.waiters.is_empty();
        self.age += 1;
        Wakeups(self.waiters.clone())
    }
}

/// Wakes threads when it is dropped. Where speed matters, drop it after the table's lock, which those threads need
/// next.
struct Wakeups(Vec<Arc<Condvar>>);

impl Drop for Wakeups {
    fn drop(&mut self) {
        self.0.iter().for_each(|waiter| waiter.notify_one());
    }
}

impl Events {
    /// Takes the runtime's event page.
    pub(crate) fn set_page(&self, page: Allocation) -> Result<(), Errno> {
        if page.size < u64::from(SLOTS) * 8 {
            return Err(Errno::INVALID);
        }
        // SAFETY: the range is aligned and long enough, and the runtime keeps it for the life of the process.
        let slots = unsafe { std::slice::from_raw_parts(page.host as *const AtomicU64, SLOTS as usize) };
        slots.iter().for_each(|slot| slot.store(UNSIGNALLED, Ordering::Relaxed));
        lock(&self.0).page = Some(slots);
        Ok(())
    }

    pub(crate) fn create(&self, args: &mut CreateEvent) -> Result<(), Errno> {
        let mut table = lock(&self.0);
        let has_slot = matches!(args.event_type, event_type::SIGNAL | event_type::DEBUG);
        // ID 0 means no event.
        let mut ids = if has_slot { 1..SLOTS } else { SLOTS..u32::MAX };
        let mut taken = table.events.range(ids.clone()).map(|(&id, _)| id);
        args.id = ids.find(|&id| taken.next() != Some(id)).ok_or(Errno::NO_MEMORY)?;
        // Linux returns the event page's offset in `page`. The runtime only checks whether that is 0.
        (args.page, args.slot, args.trigger_data) = (has_slot.into(), args.id, args.id);
        let event = Event {
            event_type: args.event_type,
            auto_reset: args.auto_reset != 0,
            signalled: false,
            age: 1,
            told: None,
            fault: None,
            waiters: Vec::new(),
        };
        table.events.insert(args.id, event);
        Ok(())
    }

    pub(crate) fn destroy(&self, id: u32) -> Result<(), Errno> {
        lock(&self.0).events.remove(&id).ok_or(Errno::INVALID)?.set();
        Ok(())
    }

    pub(crate) fn set(&self, id: u32) -> Result<(), Errno> {
        let _wakeups = lock(&self.0).events.get_mut(&id).ok_or(Errno::INVALID)?.set();
        Ok(())
    }

    pub(crate) fn reset(&self, id: u32) -> Result<(), Errno> {
        lock(&self.0).events.get_mut(&id).ok_or(Errno::INVALID)?.signalled = false;
        Ok(())
    }

    /// Sets the events whose slots are marked. An interrupt carries only some bits of the ID, so all are checked.
    pub(crate) fn interrupt(&self) {
        lock(&self.0).interrupt();
    }

    /// Like [`Events::interrupt`], unless that would have to wait for another thread.
    pub(crate) fn try_interrupt(&self) -> bool {
        self.0.try_lock().map(|mut table| table.interrupt()).is_ok()
    }

    pub(crate) fn memory_fault(&self, fault: MemoryException) {
        for event in lock(&self.0).events.values_mut().filter(|event| event.event_type == event_type::MEMORY) {
            event.fault = Some(fault);
            event.set();
        }
    }

    /// Waits for one or all of `wanted`, and fills in the data of those that were set. `false` is a timeout.
    pub(crate) fn wait(&self, wanted: &mut [EventData], all: bool, timeout: Option<Duration>) -> Result<bool, Errno> {
        let deadline = timeout.map(|timeout| Instant::now() + timeout);
        let mut table = lock(&self.0);
        if !wanted.iter().all(|data| table.events.contains_key(&data.id)) {
            return Err(Errno::INVALID);
        }
        let waiter = Arc::new(Condvar::new());
        // SAFETY: the call has no conditions.
        let thread = unsafe { libc::pthread_self() };
        // An event counts as set once its age differs from the one noted here. No event has age 0.
        let mut ages = Vec::with_capacity(wanted.len());
        for data in &*wanted {
            let Some(event) = table.events.get_mut(&data.id) else { continue };
            let known_age = if event.event_type == event_type::SIGNAL { data.data[0] } else { 0 };
            ages.push(match (event.signalled, known_age) {
                (true, _) => 0,
                (false, 0) => event.age,
                (false, _) if event.told == Some((thread, event.age)) => event.age,
                (false, known_age) => known_age,
            });
            event.signalled &= !event.auto_reset;
            event.waiters.push(waiter.clone());
        }

        let outcome = loop {
            let is_set = |(data, &age): (&EventData, _)| Some(usize::from(table.events.get(&data.id)?.age != age));
            let Some(set) = wanted.iter().zip(&ages).map(is_set).sum::<Option<usize>>() else { break Err(Errno::IO) };
            if set == wanted.len() || (set > 0 && !all) {
                break Ok(true);
            }
            table = match deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
                Some(Duration::ZERO) => break Ok(false),
                Some(left) => waiter.wait_timeout(table, left).unwrap_or_else(PoisonError::into_inner).0,
                None => waiter.wait(table).unwrap_or_else(PoisonError::into_inner),
            };
        };

        for (data, age) in wanted.iter_mut().zip(ages) {
            let Some(event) = table.events.get_mut(&data.id) else { continue };
            event.waiters.retain(|other| !Arc::ptr_eq(other, &waiter));
            match event.fault {
                _ if outcome != Ok(true) || event.age == age => {}
                Some(fault) => data.data = transmute!(fault),
                None if event.event_type == event_type::SIGNAL && data.data[0] != 0 => {
                    (data.data[0], event.told) = (event.age, Some((thread, event.age)));
                }
                None => {}
            }
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use zerocopy::FromZeros;

    use super::*;

    fn create(events: &Events) -> u32 {
        let mut args = CreateEvent { auto_reset: 1, ..FromZeros::new_zeroed() };
        events.create(&mut args).unwrap();
        args.id
    }

    /// Returns the event's new age if it was set.
    fn poll(events: &Events, id: u32, age: u64) -> Option<u64> {
        let mut data = [EventData { id, data: [age, 0, 0, 0], ..FromZeros::new_zeroed() }];
        events.wait(&mut data, true, Some(Duration::ZERO)).unwrap().then_some(data[0].data[0])
    }

    #[test]
    fn a_second_waiter_learns_of_a_missed_signal_by_its_age() {
        let events = Events::default();
        let id = create(&events);
        assert_eq!(poll(&events, id, 1), None);
        events.set(id).unwrap();
        assert_eq!(poll(&events, id, 1), Some(2));
        assert_eq!(poll(&events, id, 0), None);
        assert_eq!(std::thread::scope(|scope| scope.spawn(|| poll(&events, id, 1)).join().unwrap()), Some(2));
        assert_eq!(poll(&events, id, 2), None);
    }

    #[test]
    fn a_waiter_that_forgets_the_age_is_told_of_each_signal_once() {
        let events = Events::default();
        let id = create(&events);
        for age in [2, 3] {
            events.set(id).unwrap();
            assert_eq!([poll(&events, id, 1), poll(&events, id, 1)], [Some(age), None]);
        }
    }

    #[test]
    fn slots_are_reused_and_run_out() {
        let events = Events::default();
        assert!((1..SLOTS).all(|id| create(&events) == id));
        assert_eq!(events.create(&mut CreateEvent::new_zeroed()), Err(Errno::NO_MEMORY));
        events.destroy(7).unwrap();
        assert_eq!(create(&events), 7);
    }
}
