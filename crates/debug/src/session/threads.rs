//! The list of threads. As in GDB, host threads and waves share one numbering.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;

use super::Session;
use crate::Result;
use crate::error::command_error;
use crate::source::split_signature;
use crate::target::{Dispatch, Tid, Wave, WaveId};

/// The number by which the user knows a thread. Numbers are not reused within a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ThreadId(pub(crate) u32);

impl fmt::Display for ThreadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub(crate) enum ThreadKind {
    Host(Tid),
    /// A wave, in the state that it had at its last stop.
    Wave(Wave),
}

/// A host thread or a wave.
pub(crate) struct Thread {
    pub(crate) id: ThreadId,
    pub(crate) kind: ThreadKind,
    /// The lane that was last selected in this thread.
    pub(super) lane: Option<u32>,
    /// The number of inlined calls that start at the PC and count as not entered yet. Backtraces leave them out.
    pub(super) hidden_frames: usize,
}

impl Thread {
    pub(crate) fn wave(&self) -> Option<&Wave> {
        if let ThreadKind::Wave(wave) = &self.kind { Some(wave) } else { None }
    }
}

/// The target's ID for a thread, as opposed to the user's [`ThreadId`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum ThreadKey {
    Host(Tid),
    Wave(WaveId),
}

impl ThreadKind {
    fn key(&self) -> ThreadKey {
        match self {
            Self::Host(id) => ThreadKey::Host(*id),
            Self::Wave(wave) => ThreadKey::Wave(wave.id),
        }
    }
}

#[derive(Default)]
pub(super) struct Threads {
    all: BTreeMap<ThreadId, Thread>,
    ids: HashMap<ThreadKey, ThreadId>,
    last: u32,
    dispatches: HashMap<u64, Dispatch>,
}

impl Threads {
    pub(super) fn id_of(&self, key: ThreadKey) -> Option<ThreadId> {
        self.ids.get(&key).copied()
    }

    pub(super) fn get_mut(&mut self, id: ThreadId) -> Option<&mut Thread> {
        self.all.get_mut(&id)
    }

    pub(super) fn remove(&mut self, key: ThreadKey) {
        self.ids.remove(&key).and_then(|id| self.all.remove(&id));
    }

    /// Adds a thread, or updates it if it is known.
    fn put(&mut self, kind: ThreadKind) {
        let id = *self.ids.entry(kind.key()).or_insert_with(|| {
            self.last += 1;
            ThreadId(self.last)
        });
        let pc = |kind: &ThreadKind| if let ThreadKind::Wave(wave) = kind { wave.pc } else { 0 };
        let before = self.all.remove(&id);
        let hidden_frames = before.as_ref().filter(|it| pc(&it.kind) == pc(&kind)).map_or(0, |it| it.hidden_frames);
        self.all.insert(id, Thread { id, kind, lane: before.and_then(|it| it.lane), hidden_frames });
    }
}

impl Session {
    /// All threads, in the order of their numbers.
    pub(crate) fn threads(&self) -> impl Iterator<Item = &Thread> {
        self.threads.all.values()
    }

    pub(crate) fn thread(&self, id: ThreadId) -> Result<&Thread> {
        self.threads.all.get(&id).ok_or_else(|| command_error!("Unknown thread {id}."))
    }

    pub(crate) fn dispatch_of(&self, wave: &Wave) -> Option<&Dispatch> {
        self.threads.dispatches.get(&wave.dispatch?)
    }

    /// The name of the kernel that a wave runs, without its parameters.
    pub(crate) fn kernel_of(&self, wave: &Wave) -> Option<String> {
        let name = match self.dispatch_of(wave) {
            Some(dispatch) => self.program.source_locations(dispatch.entry).pop()?.function?,
            None => self.unwind(wave, usize::MAX).frames.pop()?.function?,
        };
        Some(split_signature(&name).0.into())
    }

    /// Lists all threads again. They must be stopped.
    pub(super) fn refresh_threads(&mut self) -> Result<()> {
        let target = self.target()?;
        let mut kinds: Vec<_> = target.host_threads().into_iter().map(ThreadKind::Host).collect();
        kinds.extend(target.waves()?.into_iter().map(ThreadKind::Wave));
        self.refresh_dispatches()?;
        let alive: HashSet<_> = kinds.iter().map(ThreadKind::key).collect();
        self.threads.ids.retain(|key, _| alive.contains(key));
        self.threads.all.retain(|_, thread| alive.contains(&thread.kind.key()));
        kinds.into_iter().for_each(|kind| self.threads.put(kind));
        Ok(())
    }

    fn refresh_dispatches(&mut self) -> Result<()> {
        let dispatches = self.target()?.dispatches()?;
        self.threads.dispatches = dispatches.into_iter().map(|dispatch| (dispatch.id, dispatch)).collect();
        Ok(())
    }

    /// Reads the state of one stopped wave again. A new wave gets no thread number here, so that `refresh_threads` can
    /// number all new waves in grid order.
    pub(super) fn refresh_wave(&mut self, id: WaveId) -> Result<Wave> {
        let wave = self.target()?.wave(id)?;
        if wave.dispatch.is_some() && self.dispatch_of(&wave).is_none() {
            self.refresh_dispatches()?;
        }
        if self.threads.id_of(ThreadKey::Wave(id)).is_some() {
            self.threads.put(ThreadKind::Wave(wave.clone()));
        }
        Ok(wave)
    }
}
