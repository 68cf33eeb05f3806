//! What a launch asks of its caller while the kernel runs.

use wavetap_emu::Host;
use wavetap_runtime::job::HostArray;

/// Where a kernel's text is meant to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// Standard output, for `printf`.
    Output,
    /// Standard error, for the message of a failed `assert`.
    Error,
}

/// The caller of a launch. Any of the kernel's threads may call it.
pub trait Client: Host {
    /// The kernel has printed `text`, which is not escaped.
    fn print(&self, _stream: Stream, _text: &[u8]) {}

    /// The arrays that are no arguments, but that the kernel can reach through pointers which are stored in those. This
    /// is asked at most once, when the kernel first goes outside its buffers.
    fn reachable_arrays(&self) -> Vec<HostArray> {
        Vec::new()
    }
}

/// A client that lets the kernel run to its end, and drops what it prints.
impl Client for () {}
