//! Notices the death of a process with which this one shares memory.
//!
//! A process dies if it ends in any way but with status 0. Nothing watches for that: the queues ask.

use std::collections::{BTreeMap, BTreeSet};
use std::ptr;
use std::sync::Mutex;

use super::dma_buf::Header;
use crate::os::{Pid, lock};

pub(crate) struct Sharers {
    program: Pid,
    /// A debugger may stop a thread of the program that holds this, so queues never wait for it.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Of every buffer that this process has exported or imported, by its address.
    headers: BTreeMap<usize, &'static Header>,
    /// The other processes whose buffers those are, until they end.
    exporters: BTreeSet<Pid>,
}

impl Sharers {
    pub(crate) fn new(program: Pid) -> Self {
        Self { program, state: Mutex::default() }
    }

    pub(super) fn add_exported(&self, header: &'static Header) {
        header.publish(self.program);
        lock(&self.state).headers.insert(ptr::from_ref(header).addr(), header);
    }

    pub(super) fn add_imported(&self, header: &'static Header) {
        header.join(self.program);
        let mut state = lock(&self.state);
        state.headers.insert(ptr::from_ref(header).addr(), header);
        state.exporters.extend(header.exporter());
    }

    pub(super) fn remove(&self, header: &Header) {
        header.leave(self.program);
        lock(&self.state).headers.remove(&ptr::from_ref(header).addr());
    }

    /// Tells the other processes that this one ends well. This may run in a signal handler, so it does not wait.
    pub(crate) fn leave(&self) {
        if let Ok(state) = self.state.try_lock() {
            state.headers.values().for_each(|header| header.leave(self.program));
        }
    }

    /// The exporters that have died since the last call. This is quick enough for every packet.
    pub(crate) fn take_dead_exporters(&self) -> Vec<Pid> {
        let Ok(mut state) = self.state.try_lock() else { return Vec::new() };
        let State { headers, exporters } = &mut *state;
        let ended = exporters.extract_if(.., |pid| pid.has_ended());
        ended.filter(|&pid| headers.values().any(|header| header.exporter() == Some(pid))).collect()
    }

    /// A process that has died while it shared a buffer which this one still has.
    pub(crate) fn find_dead(&self) -> Option<Pid> {
        let state = self.state.try_lock().ok()?;
        let processes: BTreeSet<Pid> = state.headers.values().flat_map(|header| header.processes()).collect();
        // The second look is for a process that has ended well in the meantime.
        let is_listed = |pid| state.headers.values().any(|header| header.processes().any(|other| other == pid));
        processes.into_iter().find(|&pid| pid != self.program && pid.has_ended() && is_listed(pid))
    }
}
