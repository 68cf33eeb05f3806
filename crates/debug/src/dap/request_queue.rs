//! Queues the editor's requests, which can arrive while the inferior runs.
//!
//! The session has one thread, which is busy for as long as the inferior runs. So a request interrupts the inferior,
//! which is resumed after the response. A step cannot be resumed after an interrupt, and is usually short, so requests
//! wait for it. The exceptions are the urgent ones, whose purpose is to stop it.

use std::collections::VecDeque;
use std::io::{self, BufRead};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use serde_json::Value as Json;

use super::transport::{self, Client, Request};

/// An input to the session's thread.
pub(super) enum Message {
    Request(Request),
    /// The session must end: the input was closed or broke the framing, or a signal arrived.
    End(io::Result<()>),
}

impl Message {
    fn is_urgent(&self) -> bool {
        match self {
            Self::Request(request) => matches!(request.command.as_str(), "pause" | "terminate" | "disconnect"),
            Self::End(_) => true,
        }
    }
}

/// Which messages may interrupt the session's current work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Interruptible {
    ByAnyRequest,
    ByUrgentRequest,
}

#[derive(Default)]
struct QueueState {
    messages: VecDeque<Message>,
    /// While the session is busy: its interrupt flag, and which messages may set that.
    work: Option<(Arc<AtomicBool>, Interruptible)>,
    has_interrupted: bool,
}

impl QueueState {
    fn interrupt_if_due(&mut self) {
        if let Some((flag, interruptible)) = &self.work
            && self.messages.iter().any(|message| *interruptible == Interruptible::ByAnyRequest || message.is_urgent())
        {
            flag.store(true, Ordering::Relaxed);
            self.has_interrupted = true;
        }
    }
}

/// A queue that the reader and signal threads fill, and the session's thread empties.
#[derive(Clone, Default)]
pub(super) struct RequestQueue(Arc<(Mutex<QueueState>, Condvar)>);

impl RequestQueue {
    /// Reads and queues requests until the input ends.
    pub(super) fn read_requests(&self, mut input: impl BufRead, client: &Client) {
        let end = loop {
            let body = match transport::read(&mut input) {
                Ok(Some(body)) => body,
                end => break end.map(drop),
            };
            match serde_json::from_slice::<Json>(&body).and_then(serde_json::from_value) {
                Ok(request) => self.push(Message::Request(request)),
                Err(error) => client.log(&format!("Ignored a message that is not a valid request: {error}.")),
            }
        };
        self.push(Message::End(end));
    }

    pub(super) fn push(&self, message: Message) {
        let mut state = self.state();
        state.messages.push_back(message);
        state.interrupt_if_due();
        self.0.1.notify_one();
    }

    pub(super) fn poll(&self) -> Option<Message> {
        self.state().messages.pop_front()
    }

    pub(super) fn wait(&self) -> Option<Message> {
        let state = self.0.1.wait_while(self.state(), |state| state.messages.is_empty());
        state.unwrap_or_else(PoisonError::into_inner).messages.pop_front()
    }

    /// Runs `work`, and sets `flag` if a message should interrupt it. Returns its result, and whether that happened.
    pub(super) fn run_interruptibly<T>(
        &self,
        flag: Arc<AtomicBool>,
        interruptible: Interruptible,
        work: impl FnOnce() -> T,
    ) -> (T, bool) {
        let mut state = self.state();
        (state.work, state.has_interrupted) = (Some((flag.clone(), interruptible)), false);
        state.interrupt_if_due();
        drop(state);
        let done = work();
        let mut state = self.state();
        state.work = None;
        flag.store(false, Ordering::Relaxed);
        (done, state.has_interrupted)
    }

    fn state(&self) -> MutexGuard<'_, QueueState> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
