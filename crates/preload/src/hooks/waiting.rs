//! Changes how the program waits for a signal. HIP waits for a kernel by spinning, which costs nothing beside a real
//! GPU. Beside the emulator it takes a core from the kernel that it waits for.

use std::cell::Cell;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use wavetap_live::rocr::{self, CoreApi, Signal, WAIT_ACTIVE, WAIT_BLOCKED};

use crate::inside::{self, Process};

/// The runtime spins at the start of each wait that blocks, which adds up if those are short.
const SHORTEST_BLOCK: Duration = Duration::from_millis(100);

/// The runtime's own functions, which [`wait`] calls.
static RUNTIME: OnceLock<CoreApi> = OnceLock::new();

thread_local! {
    /// The signal of this thread's last wait, if that has timed out, and when the thread began to wait for it. HIP 7
    /// waits again and again with a short timeout, and must not spin at the start of each wait.
    static UNFINISHED: Cell<Option<(Signal, Instant)>> = const { Cell::new(None) };
}

pub(super) fn with_sleeping_waits(mut core: CoreApi) -> CoreApi {
    // After a shutdown the table is filled again, perhaps by a runtime that was loaded again at another address.
    let first = RUNTIME.get_or_init(|| core);
    if inside::is_active() && std::ptr::fn_addr_eq(first.signal_wait_scacquire, core.signal_wait_scacquire) {
        (core.signal_wait_relaxed, core.signal_wait_scacquire) = (wait, wait);
    }
    core
}

/// `timeout` is in ticks of the system's clock, which the virtual driver makes nanoseconds.
unsafe extern "C" fn wait(signal: Signal, condition: u32, wanted: i64, timeout: u64, state: u32) -> i64 {
    let runtime = RUNTIME.wait();
    // SAFETY: these are the caller's arguments, apart from the timeout and the wait state, which are only hints.
    let wait = |timeout, state| unsafe { (runtime.signal_wait_scacquire)(signal, condition, wanted, timeout, state) };
    let holds = match condition {
        rocr::CONDITION_EQ => i64::eq,
        rocr::CONDITION_NE => i64::ne,
        rocr::CONDITION_LT => i64::lt,
        rocr::CONDITION_GTE => i64::ge,
        _ => return wait(timeout, state),
    };
    let Some(process) = Process::current() else { return wait(timeout, state) };
    let (start, limit) = (Instant::now(), Duration::from_nanos(timeout));
    // SAFETY: the caller keeps the signal while it waits.
    let can_block = state == WAIT_BLOCKED && limit >= SHORTEST_BLOCK && unsafe { signal.has_event() };
    // Without an event, the runtime spins whatever the wait state. And a thread that has asked to spin must notice a
    // store by a kernel, which raises no event.
    let first_start = UNFINISHED.get().filter(|&(other, _)| other == signal).map_or(start, |(_, earlier)| earlier);
    let value = process.driver().wait_for_memory(first_start, limit, || {
        let value = wait(0, WAIT_ACTIVE);
        match start.elapsed() {
            elapsed if holds(&value, &wanted) || elapsed >= limit => Some(value),
            // Blocking at once would make every short kernel pay for a wake-up.
            elapsed if can_block && elapsed >= Duration::from_micros(150) => {
                Some(wait(if timeout == u64::MAX { timeout } else { (limit - elapsed).as_nanos() as u64 }, state))
            }
            _ => None,
        }
    });
    UNFINISHED.set((!holds(&value, &wanted)).then_some((signal, first_start)));
    value
}
