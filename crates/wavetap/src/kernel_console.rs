//! Where the text of a kernel's `printf` goes under `launch`.

use std::io::{self, Write};
use std::sync::Mutex;

use wavetap_emu::{Host, lock};
use wavetap_launch::{Client, Stream};

use crate::interrupt::Interrupt;
use crate::{output, status, terminal};

/// The command's side of a launch: it prints for the kernel, and pauses it once a signal has come.
pub(crate) struct KernelConsole {
    interrupt: Interrupt,
    /// Standard output, or why it has failed. `None` if a result goes there, with which the text must not be mixed.
    out: Option<Mutex<io::Result<Box<dyn Write + Send>>>>,
}

impl KernelConsole {
    pub fn new(interrupt: Interrupt, is_standard_output_taken: bool) -> Self {
        Self { interrupt, out: (!is_standard_output_taken).then(|| Mutex::new(Ok(output::stdout()))) }
    }

    /// Fails if some of the text could not be written.
    pub fn finish(self) -> io::Result<()> {
        self.out.and_then(|out| out.into_inner().ok()).transpose().map(drop)
    }
}

impl Host for KernelConsole {
    fn should_pause(&self) -> bool {
        self.interrupt.should_pause()
    }
}

impl Client for KernelConsole {
    fn print(&self, stream: Stream, text: &[u8]) {
        let text = String::from_utf8_lossy(text);
        let text = terminal::escape_keeping_layout(&text);
        let Some(out) = self.out.as_ref().filter(|_| stream == Stream::Output) else {
            return status::write_to_standard_error(text.as_bytes());
        };
        let out = &mut *lock(out);
        if let Ok(writer) = out
            && let Err(error) = writer.write_all(text.as_bytes()).and_then(|()| writer.flush())
        {
            *out = Err(error);
        }
    }
}
