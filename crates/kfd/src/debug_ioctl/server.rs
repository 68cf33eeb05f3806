//! The end of the connection that is in the program: it serves one debugger after another.

use std::io;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;

use wavetap_runtime::spawn_thread;

use super::operations::Operations;
use super::{Address, Message};
use crate::machine::Machine;
use crate::queue::Queues;

/// Starts the thread that serves the debuggers of `program`, one after another: a process has only one tracer.
pub(crate) fn listen(machine: &Arc<Machine>, queues: &Arc<Queues>, directory: &Path, program: u32) -> io::Result<()> {
    let listener = Address::of_driver(directory, program).listen()?;
    let operations = Operations { machine: machine.clone(), queues: queues.clone() };
    let serve_all = move || {
        while let Ok((stream, _)) = listener.accept() {
            loop {
                match serve(&operations, &stream) {
                    Err(error) if error.kind() != io::ErrorKind::Interrupted => break,
                    _ => {}
                }
            }
            operations.detach();
        }
        // The program has closed all its descriptors. The number may be another file's by now, so it must not be
        // closed.
        std::mem::forget(listener);
    };
    spawn_thread("gpu debugger", serve_all).map(drop)
}

fn serve(operations: &Operations, stream: &UnixStream) -> io::Result<()> {
    let (mut message, notifier) = Message::receive(stream)?;
    let result = operations.serve(&mut message.trap, &mut message.array, notifier);
    message.result = result.map_or_else(|errno| -errno.0, |count| count as i32);
    message.send(stream, None)
}

/// If a debugger is waiting for the driver of `program`, returns when that has attached or died.
pub(crate) fn wait_for_pending_debugger(directory: &Path, program: u32) {
    if let Ok(mut debugger) = Address::of_debugger(directory, program).connect() {
        let _ = io::copy(&mut debugger, &mut io::sink());
    }
}
