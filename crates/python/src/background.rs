//! Runs long work without the GIL, in such a way that Ctrl-C need not wait for it.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use wavetap_emu::lock;

use crate::error::Error;

/// How often Python gets to run its signal handlers. Taking the GIL can cost a few milliseconds if other threads use
/// it.
pub(crate) const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// Tells work that nobody waits for its result any more.
#[derive(Clone, Default)]
pub(crate) struct Abandoned(Arc<AtomicBool>);

impl Abandoned {
    pub(crate) fn check(&self) -> std::io::Result<()> {
        if self.0.load(Ordering::Relaxed) { Err(std::io::Error::other("interrupted")) } else { Ok(()) }
    }
}

/// Runs `work` on the module's threads. If a signal handler raises an exception meanwhile, this returns it at once.
pub(crate) fn run<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce(Abandoned) -> T + Send + 'static,
) -> PyResult<T> {
    let (abandoned, (sender, receiver)) = (Abandoned::default(), mpsc::channel());
    let (flag, receiver) = (abandoned.clone(), Mutex::new(receiver));
    pool()?.spawn(move || _ = sender.send(catch_unwind(AssertUnwindSafe(|| work(flag)))));
    loop {
        match py.detach(|| lock(&receiver).recv_timeout(SIGNAL_INTERVAL)) {
            Ok(result) => return Ok(result.unwrap_or_else(|panic| resume_unwind(panic))),
            Err(RecvTimeoutError::Disconnected) => unreachable!("the work always sends its result"),
            Err(RecvTimeoutError::Timeout) => {
                py.check_signals().inspect_err(|_| abandoned.0.store(true, Ordering::Relaxed))?;
            }
        }
    }
}

/// The threads of this process. rayon's global pool would have none left in the child of a `fork`.
fn pool() -> PyResult<&'static ThreadPool> {
    static POOL: Mutex<Option<(u32, &ThreadPool)>> = Mutex::new(None);
    let (known, process) = (&mut *lock(&POOL), std::process::id());
    if let Some((_, pool)) = known.filter(|&(owner, _)| owner == process) {
        return Ok(pool);
    }
    let pool = ThreadPoolBuilder::new().thread_name(|_| "wavetap".into()).build();
    let pool = pool.map_err(|error| Error::new_err(format!("cannot start threads: {error}")))?;
    Ok(known.insert((process, Box::leak(Box::new(pool)))).1)
}
