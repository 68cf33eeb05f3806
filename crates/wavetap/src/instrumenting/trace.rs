//! Streams the records of a launch to their file.

use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use wavetap_emu::{Memory, Protection};
use wavetap_output::{Error, OutputFile};
use wavetap_tools::{Capacity, Channel};

pub(crate) const NO_CHANNEL: &str =
    "--trace has nothing to receive: no code includes wavetap.h, which `wavetap header` prints";

/// How long the reader rests when it finds the channel empty.
const NAP: Duration = Duration::from_micros(100);

pub(crate) struct Trace<'a> {
    channel: Channel<'a>,
    file: OutputFile,
    path: &'a Path,
    failure: Option<io::Error>,
}

impl<'a> Trace<'a> {
    /// Makes the ring, and stores its address in the variables at `pointers`.
    pub fn open(memory: &'a Memory, pointers: &[u64], path: &'a Path, capacity: Capacity) -> Result<Self> {
        ensure!(!pointers.is_empty(), NO_CHANNEL);
        let file = OutputFile::create(path)?;
        let ring = memory.allocate(capacity.footprint() as u64, Protection::ReadWrite)?;
        pointers.iter().try_for_each(|&pointer| memory.write(pointer, &ring.to_le_bytes()))?;
        let (bytes, _) = memory.translate(ring).context("the channel is not mapped")?;
        // SAFETY: the allocation is fresh, starts on a page, and is never unmapped while `memory` lives.
        let channel = unsafe { Channel::new(bytes.cast(), capacity) };
        Ok(Self { channel, file, path, failure: None })
    }

    /// Empties the channel on another thread for as long as `work` runs, and once more after it.
    pub fn during<T>(&mut self, work: impl FnOnce() -> T) -> T {
        struct Done<'a>(&'a AtomicBool);
        impl Drop for Done<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::Release);
            }
        }
        let is_done = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(Ordering::Acquire) {
                    if !self.drain() {
                        thread::sleep(NAP);
                    }
                }
                self.drain();
            });
            let _done = Done(&is_done);
            work()
        })
    }

    /// After an error the records are dropped, or the kernel would wait forever.
    fn drain(&mut self) -> bool {
        let out: &mut dyn Write = if self.failure.is_some() { &mut io::sink() } else { &mut self.file };
        let drained = self.channel.drain(out).and_then(|any| out.flush().map(|()| any));
        drained.map_err(|error| self.failure.get_or_insert(error)).unwrap_or(true)
    }

    pub fn commit(self) -> Result<()> {
        match self.failure {
            Some(cause) => Err(Error::writing(self.path, cause).into()),
            None => Ok(self.file.commit()?),
        }
    }
}
