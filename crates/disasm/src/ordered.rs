//! Makes the pieces of a long text on all cores, and writes them in order.
//!
//! Each thread writes its own piece while that is still in its cache, and no thread waits for a whole batch to end.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// A piece is written in parts once it is longer than this. That has to wait for its turn.
const MAX_PIECE_BYTES: usize = 8 << 20;
/// For each thread, this many pieces can be finished before their turn.
const WAITING_PER_THREAD: usize = 2;

/// Calls `make` for each task with one of the `workers`, each of which gets a thread.
pub(crate) fn write_in_order<T: Sync, W: Send>(
    tasks: &[T],
    workers: &mut [W],
    out: &mut (dyn Write + Send),
    make: impl Fn(&T, &mut W, &mut Piece<'_, '_>) + Sync,
) -> io::Result<()> {
    let state = State { out, turn: 0, waiting: BTreeMap::new(), spare: Vec::new(), error: None };
    let queue =
        Queue { state: Mutex::new(state), changed: Condvar::new(), max_waiting: WAITING_PER_THREAD * workers.len() };
    let next = AtomicUsize::new(0);
    let work = |worker: &mut W| {
        let mut piece = Piece { text: Vec::new(), index: 0, queue: &queue };
        loop {
            piece.index = next.fetch_add(1, Ordering::Relaxed);
            let Some(task) = tasks.get(piece.index) else { break };
            make(task, worker, &mut piece);
            if !piece.finish() {
                break;
            }
        }
    };
    let count = workers.len().min(tasks.len());
    if let Some((own, others)) = workers[..count].split_first_mut() {
        rayon::in_place_scope(|scope| {
            others.iter_mut().for_each(|worker| scope.spawn(|_| work(worker)));
            work(own);
        });
    }
    queue.lock().error.take().map_or(Ok(()), Err)
}

struct Queue<'o> {
    state: Mutex<State<'o>>,
    changed: Condvar,
    max_waiting: usize,
}

struct State<'o> {
    out: &'o mut (dyn Write + Send),
    /// The index of the piece that is written next.
    turn: usize,
    waiting: BTreeMap<usize, Vec<u8>>,
    /// Buffers are reused, since the page faults of new memory cost as much as the formatting itself.
    spare: Vec<Vec<u8>>,
    error: Option<io::Error>,
}

impl<'o> Queue<'o> {
    fn lock(&self) -> MutexGuard<'_, State<'o>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_until(&self, is_ready: impl Fn(&State<'_>) -> bool) -> MutexGuard<'_, State<'o>> {
        let waited = self.changed.wait_while(self.lock(), |state| state.error.is_none() && !is_ready(state));
        waited.unwrap_or_else(PoisonError::into_inner)
    }
}

impl State<'_> {
    fn write(&mut self, text: &mut Vec<u8>) {
        if self.error.is_none() {
            self.error = self.out.write_all(text).err();
        }
        text.clear();
    }
}

/// The text of one task.
pub(crate) struct Piece<'q, 'o> {
    pub text: Vec<u8>,
    index: usize,
    queue: &'q Queue<'o>,
}

impl Piece<'_, '_> {
    /// Call this between lines, to bound the memory for a very long piece.
    #[inline]
    pub fn write_if_long(&mut self) {
        if self.text.len() > MAX_PIECE_BYTES {
            self.queue.wait_until(|state| state.turn == self.index).write(&mut self.text);
        }
    }

    /// Returns whether the output still takes text.
    fn finish(&mut self) -> bool {
        let mut guard = self.queue.wait_until(|it| it.turn == self.index || it.waiting.len() < self.queue.max_waiting);
        let state = &mut *guard;
        state.waiting.insert(self.index, std::mem::take(&mut self.text));
        while let Some(mut text) = state.waiting.remove(&state.turn) {
            state.write(&mut text);
            state.spare.push(text);
            state.turn += 1;
        }
        self.text = state.spare.pop().unwrap_or_default();
        self.queue.changed.notify_all();
        state.error.is_none()
    }
}

/// After a panic, the other threads must not wait for this piece.
impl Drop for Piece<'_, '_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.queue.lock().error = Some(io::ErrorKind::Other.into());
            self.queue.changed.notify_all();
        }
    }
}
