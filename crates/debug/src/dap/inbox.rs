//! Requests as they arrive, also while the program runs.
//!
//! The session has one thread, and is busy for as long as the program runs. So a request that comes then interrupts
//! the program, which goes on once the request is answered. A step could not go on, and is short: requests wait for
//! it, unless they are meant to stop it.

use std::collections::VecDeque;
use std::io::{self, BufRead};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use serde_json::Value as Json;

use super::wire::{self, Client, Request};

pub(super) enum Mail {
    Request(Request),
    /// The editor has gone, or cannot be understood any more.
    End(io::Result<()>),
}

impl Mail {
    fn is_urgent(&self) -> bool {
        match self {
            Self::Request(request) => matches!(request.command.as_str(), "pause" | "terminate" | "disconnect"),
            Self::End(_) => true,
        }
    }
}

/// What may interrupt the session.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Yields {
    ToAnything,
    ToUrgent,
}

#[derive(Default)]
struct Tray {
    mail: VecDeque<Mail>,
    /// While the session works: the flag that interrupts it.
    work: Option<(Arc<AtomicBool>, Yields)>,
    has_interrupted: bool,
}

impl Tray {
    fn interrupt_if_due(&mut self) {
        if let Some((flag, yields)) = &self.work
            && self.mail.iter().any(|mail| *yields == Yields::ToAnything || mail.is_urgent())
        {
            flag.store(true, Ordering::Relaxed);
            self.has_interrupted = true;
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Inbox(Arc<(Mutex<Tray>, Condvar)>);

impl Inbox {
    /// Posts what the editor sends, to the end.
    pub(super) fn fill(&self, mut input: impl BufRead, client: &Client) {
        let end = loop {
            let body = match wire::read(&mut input) {
                Ok(Some(body)) => body,
                end => break end.map(drop),
            };
            match serde_json::from_slice::<Json>(&body).and_then(serde_json::from_value) {
                Ok(request) => self.post(Mail::Request(request)),
                Err(error) => client.tell(&format!("A message that is no request was ignored: {error}.")),
            }
        };
        self.post(Mail::End(end));
    }

    pub(super) fn post(&self, mail: Mail) {
        let mut tray = self.tray();
        tray.mail.push_back(mail);
        tray.interrupt_if_due();
        self.0.1.notify_one();
    }

    pub(super) fn poll(&self) -> Option<Mail> {
        self.tray().mail.pop_front()
    }

    pub(super) fn wait(&self) -> Option<Mail> {
        let tray = self.0.1.wait_while(self.tray(), |tray| tray.mail.is_empty());
        tray.unwrap_or_else(PoisonError::into_inner).mail.pop_front()
    }

    /// Does `work`, which mail interrupts through `flag`, and says whether any has.
    pub(super) fn during<T>(&self, flag: Arc<AtomicBool>, yields: Yields, work: impl FnOnce() -> T) -> (T, bool) {
        let mut tray = self.tray();
        (tray.work, tray.has_interrupted) = (Some((flag.clone(), yields)), false);
        tray.interrupt_if_due();
        drop(tray);
        let done = work();
        let mut tray = self.tray();
        tray.work = None;
        flag.store(false, Ordering::Relaxed);
        (done, tray.has_interrupted)
    }

    fn tray(&self) -> MutexGuard<'_, Tray> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
