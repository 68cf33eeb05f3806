//! Receives the records that probes emit through `wavetap.h`, while the kernel runs.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, TryRecvError};
use std::thread;
use std::time::Duration;

use wavetap_emu::{Memory, Protection};
use wavetap_runtime::modules::Module;
use wavetap_tools::{Capacity, Channel};

use crate::error::Error;
use crate::gpu::Gpu;

/// How long the reader sleeps when it finds the channel empty.
const POLL_INTERVAL: Duration = Duration::from_micros(100);

/// The memory of a channel, which the loaded code has been told of.
pub(crate) struct Trace {
    memory: Arc<Memory>,
    ring: u64,
    capacity: Capacity,
}

impl Trace {
    /// Allocates the channel's ring buffer, and stores its address in each module that includes `wavetap.h`.
    pub(crate) fn new(gpu: &Gpu, capacity: Capacity) -> Result<Self, Error> {
        let mut pointers = Vec::new();
        for Module { base, code } in gpu.modules.iter() {
            pointers.extend(Channel::variables(code.object())?.into_iter().map(|own| base.wrapping_add(own)));
        }
        if pointers.is_empty() {
            return Err(wavetap_tools::Error::NoChannel.into());
        }
        let memory = gpu.device.memory().clone();
        let ring = memory.allocate(capacity.footprint() as u64, Protection::ReadWrite)?;
        pointers.iter().try_for_each(|&pointer| memory.write(pointer, &ring.to_le_bytes()))?;
        Ok(Self { memory, ring, capacity })
    }

    /// Copies records to `out` on another thread for as long as `work` runs. Also returns the first error of `out`.
    pub(crate) fn stream_during<T>(
        self,
        work: impl FnOnce() -> T,
        out: &mut (dyn Write + Send),
    ) -> (T, Option<io::Error>) {
        let (bytes, _) = self.memory.translate(self.ring).expect("a launch never frees memory");
        // SAFETY: the ring starts on a page and is still zeroed, since no wave has run since it was allocated. It stays
        // mapped while `self.memory` lives, and taking `self` by value makes this its only reader.
        let mut channel = unsafe { Channel::new(bytes.cast(), self.capacity) };
        thread::scope(|scope| {
            // The sender is dropped when `work` returns or panics, and either must end the reader.
            let (working, status) = mpsc::channel::<()>();
            let reader = scope.spawn(move || {
                let mut failure = None;
                loop {
                    let has_ended = status.try_recv() == Err(TryRecvError::Disconnected);
                    // After an error the records are dropped, or the kernel would wait for room forever.
                    let out: &mut dyn Write = if failure.is_some() { &mut io::sink() } else { out };
                    match channel.drain(out).and_then(|had_records| out.flush().map(|()| had_records)) {
                        Err(error) => failure = Some(error),
                        Ok(false) if !has_ended => thread::sleep(POLL_INTERVAL),
                        Ok(_) => {}
                    }
                    if has_ended {
                        return failure;
                    }
                }
            });
            let result = work();
            drop(working);
            (result, reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    }
}
