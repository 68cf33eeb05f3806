//! `threads` and `stackTrace`. Each wave is a thread.

use serde::Deserialize;
use serde_json::{Value as Json, json};
use wavetap_object::text::escape;

use super::Adapter;
use super::variables::Handle;
use crate::Result;
use crate::session::{ThreadId, ThreadKind};
use crate::source::Line;
use crate::target::Tid;

/// A made-up thread for a kernel whose waves have not been listed yet, because an editor can pause only a thread.
pub(super) const PLACEHOLDER_THREAD: ThreadId = ThreadId(1);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StackTraceArguments {
    thread_id: u32,
    start_frame: Option<usize>,
    /// The largest number of frames to return. Zero means all.
    levels: Option<usize>,
}

pub(super) fn source(line: &Line) -> Json {
    // The editor shows the name, and opens the path.
    let name = line.path.file_name().map(|name| escape(&name.to_string_lossy()).into_owned());
    json!({ "name": name, "path": line.path.to_string_lossy() })
}

impl Adapter {
    pub(super) fn threads(&mut self) -> Result<Json> {
        let (mut threads, mut kernel) = (Vec::new(), (None, None));
        for id in self.session.threads().map(|thread| thread.id).collect::<Vec<_>>() {
            let name = match &self.session.thread(id)?.kind {
                &ThreadKind::Host(thread) => {
                    format!("{} (host, LWP {thread})", self.session.target()?.host_thread(thread)?.name)
                }
                ThreadKind::Wave(wave) => {
                    // Reuse the kernel's name, because thousands of consecutive waves have the same dispatch.
                    if wave.dispatch.is_none() || kernel.0 != wave.dispatch {
                        kernel = (wave.dispatch, self.session.kernel_of(wave));
                    }
                    kernel.1.as_ref().map_or_else(|| wave.to_string(), |name| format!("{name} ({wave})"))
                }
            };
            threads.push(json!({ "id": id.0, "name": name }));
        }
        if threads.is_empty() && self.session.is_live() {
            threads.push(json!({ "id": PLACEHOLDER_THREAD.0, "name": "GPU" }));
        }
        Ok(json!({ "threads": threads }))
    }

    pub(super) fn stack_trace(&mut self, arguments: StackTraceArguments) -> Result<Json> {
        let (thread, start) = (ThreadId(arguments.thread_id), arguments.start_frame.unwrap_or(0));
        let frames = match self.session.thread(thread).map(|thread| &thread.kind) {
            Ok(&ThreadKind::Host(id)) => vec![self.host_frame(thread, id)?],
            Ok(ThreadKind::Wave(_)) => self.wave_frames(thread)?,
            Err(_) if thread == PLACEHOLDER_THREAD => Vec::new(),
            Err(error) => return Err(error),
        };
        let (total, most) = (frames.len(), arguments.levels.filter(|&levels| levels > 0).unwrap_or(usize::MAX));
        let frames: Vec<_> = frames.into_iter().skip(start).take(most).collect();
        Ok(json!({ "stackFrames": frames, "totalFrames": total }))
    }

    fn wave_frames(&mut self, thread: ThreadId) -> Result<Vec<Json>> {
        let trace = self.session.backtrace(thread, usize::MAX)?;
        let mut frames = Vec::new();
        for (level, frame) in trace.frames.iter().enumerate() {
            let function = frame.function.clone().unwrap_or_else(|| format!("{:#x}", frame.pc));
            frames.push(json!({
                "id": self.handles.frame(thread, level),
                "name": if frame.is_inlined { format!("{function} [inlined]") } else { function },
                "source": frame.line.as_ref().map(source),
                "line": frame.line.as_ref().map_or(0, |line| self.client_options.line_to_editor(line.number)),
                "column": frame.line.as_ref().map_or(0, |_| self.client_options.first_column()),
                "instructionPointerReference": format!("{:#x}", frame.pc),
            }));
        }
        frames.extend(trace.unwind_error.map(|reason| {
            let (id, name) = (self.handles.add(Handle::Nothing), format!("Backtrace stopped: {reason}"));
            json!({ "id": id, "name": name, "line": 0, "column": 0, "presentationHint": "label" })
        }));
        Ok(frames)
    }

    fn host_frame(&mut self, thread: ThreadId, id: Tid) -> Result<Json> {
        let host = self.session.target()?.host_thread(id)?;
        let name = host.function.unwrap_or_else(|| format!("{:#x}", host.pc));
        let id = self.handles.frame(thread, 0);
        Ok(json!({ "id": id, "name": name, "line": 0, "column": 0, "presentationHint": "subtle" }))
    }
}
