//! Follows the capture of streams into graphs. Meanwhile, calls only record their work, and nothing may wait for the GPU.

use std::ffi::{c_int, c_void};
use std::sync::Mutex;

use wavetap_runtime::lock;

use super::{SUCCESS, Status, Stream, call};
use crate::hooks::hooks;
use crate::inside::is_checked;

/// The streams on which a capture has begun and not ended.
static ORIGINS: Mutex<Vec<usize>> = Mutex::new(Vec::new());

hooks! {
    fn hipStreamBeginCapture(stream: Stream, mode: c_int) -> Status {
        begin(stream, hipStreamBeginCapture(stream, mode))
    }

    fn hipStreamBeginCapture_spt(stream: Stream, mode: c_int) -> Status {
        begin(stream, hipStreamBeginCapture_spt(stream, mode))
    }

    fn hipStreamBeginCaptureToGraph(
        stream: Stream, graph: *mut c_void, nodes: *const c_void, edges: *const c_void, count: usize, mode: c_int
    ) -> Status {
        begin(stream, hipStreamBeginCaptureToGraph(stream, graph, nodes, edges, count, mode))
    }

    fn hipStreamEndCapture(stream: Stream, graph: *mut c_void) -> Status {
        end(stream, hipStreamEndCapture(stream, graph))
    }

    fn hipStreamDestroy(stream: Stream) -> Status {
        end(stream, hipStreamDestroy(stream))
    }

    fn hipStreamEndCapture_spt(stream: Stream, graph: *mut c_void) -> Status {
        end(stream, hipStreamEndCapture_spt(stream, graph))
    }
}

fn begin(stream: Stream, status: Status) -> Status {
    lock(&ORIGINS).extend((status == SUCCESS && is_checked()).then_some(stream.addr()));
    status
}

/// A capture that has failed ends all the same.
fn end(stream: Stream, status: Status) -> Status {
    let mut origins = lock(&ORIGINS);
    origins.iter().position(|&it| it == stream.addr()).map(|position| origins.swap_remove(position));
    status
}

pub(super) fn is_capturing_anywhere() -> bool {
    !lock(&ORIGINS).is_empty()
}

/// Other streams can join a capture, so only HIP knows this.
pub(super) fn is_capturing(stream: Stream) -> bool {
    let mut state: c_int = 0;
    // SAFETY: the stream is the program's, and the state has the size of an enum.
    let status = unsafe { call(c"hipStreamIsCapturing", [stream.addr(), (&raw mut state).expose_provenance(), 0]) };
    status != Some(SUCCESS) || state != 0
}
