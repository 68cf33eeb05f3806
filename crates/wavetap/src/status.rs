//! Exit statuses, and how errors reach the user.

use std::collections::HashSet;
use std::fmt;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{LazyLock, Mutex, PoisonError};

use anstream::AutoStream;
use anstyle::{AnsiColor, Style};
use wavetap_findings::{Finding, Kind};
use wavetap_output::Sink;

use crate::terminal;

/// Why a command failed. Scripts depend on the numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    BadInput = 1,
    Usage = 2,
    /// The input was read, and something is wrong with the program in it.
    Finding = 3,
    /// The input is valid, but wavetap cannot handle it.
    Unsupported = 4,
    Timeout = 124,
}

impl Status {
    /// The status after the finding that ended a kernel.
    pub fn after(finding: &Finding) -> Self {
        match finding.kind {
            Kind::Unsupported => Self::Unsupported,
            Kind::Timeout => Self::Timeout,
            _ => Self::Finding,
        }
    }

    /// An error that ends the command with this status. The message is escaped, and so stays on one line.
    pub fn error(self, message: impl fmt::Display) -> anyhow::Error {
        self.multiline_error(terminal::escape(&message.to_string()))
    }

    /// Like [`Self::error`], for a message with line breaks of its own. The names in it must be escaped already.
    pub fn multiline_error(self, message: impl fmt::Display) -> anyhow::Error {
        ExitError { code: self as u8, message: Some(message.to_string()) }.into()
    }
}

/// An error that ends the command with `code` and no further word.
pub(crate) fn exit_with(code: u8) -> anyhow::Error {
    ExitError { code, message: None }.into()
}

#[derive(Debug)]
struct ExitError {
    code: u8,
    message: Option<String>,
}

impl fmt::Display for ExitError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message.as_deref().unwrap_or_default())
    }
}

impl std::error::Error for ExitError {}

/// The lowest status of the errors that have been reported so far; `u16::MAX` for none.
static REPORTED: AtomicU16 = AtomicU16::new(u16::MAX);

/// Prints an error and lets the command go on. It will still end with that error's status.
pub(crate) fn report(error: &anyhow::Error) {
    if let Some(collected) = COLLECTED.lock().unwrap_or_else(PoisonError::into_inner).as_mut() {
        return collected.push(describe(error));
    }
    if let Some(wavetap_launch::Error::Constructor(finding)) = error.downcast_ref() {
        REPORTED.fetch_min(Status::after(finding) as u16, Ordering::Relaxed);
        return print_finding(finding);
    }
    let failure = error.chain().find_map(|cause| cause.downcast_ref::<ExitError>());
    let unsupported = |cause: &(dyn std::error::Error + 'static)| {
        cause.downcast_ref().is_some_and(wavetap_object::Error::is_unsupported)
            || cause.downcast_ref().is_some_and(wavetap_disasm::Error::is_unsupported)
            || cause.downcast_ref().is_some_and(wavetap_rewrite::Error::is_unsupported)
            || cause.downcast_ref().is_some_and(wavetap_tools::Error::is_unsupported)
            || cause.downcast_ref().is_some_and(wavetap_tools::ProbeNotPlaced::is_unsupported)
            || cause.downcast_ref().is_some_and(wavetap_launch::Error::is_unsupported)
    };
    let default = match error.chain().find_map(wavetap_output::Error::find) {
        Some(wavetap_output::Error::NamedTwice(_)) => Status::Usage,
        Some(wavetap_output::Error::Stalled(_)) => Status::Timeout,
        _ if error.chain().any(unsupported) => Status::Unsupported,
        _ => Status::BadInput,
    };
    REPORTED.fetch_min(failure.map_or(default as u8, |failure| failure.code).into(), Ordering::Relaxed);
    if failure.is_none_or(|failure| failure.message.is_some()) {
        say("error", AnsiColor::Red, &describe(error));
    }
}

/// An error with its causes. A line break in it could come from a name, and is kept only in the types that escape theirs.
pub(crate) fn describe(error: &anyhow::Error) -> String {
    let part = |cause: &(dyn std::error::Error + 'static)| {
        let is_escaped = cause.is::<ExitError>()
            || cause.is::<wavetap_object::Error>()
            || cause.is::<wavetap_disasm::Error>()
            || cause.is::<wavetap_launch::Error>()
            || cause.is::<wavetap_tools::ProbeNotPlaced>()
            || cause.is::<wavetap_runtime::job::Error>();
        if is_escaped { cause.to_string() } else { terminal::escape(&cause.to_string()).into_owned() }
    };
    error.chain().map(part).collect::<Vec<_>>().join(": ")
}

static COLLECTED: Mutex<Option<Vec<String>>> = Mutex::new(None);

/// Gives the errors that `work` reports instead of printing them, for a user who does not see standard error.
pub(crate) fn collect<T>(work: impl FnOnce() -> T) -> (T, Vec<String>) {
    let swap = |new| std::mem::replace(&mut *COLLECTED.lock().unwrap_or_else(PoisonError::into_inner), new);
    swap(Some(Vec::new()));
    (work(), swap(None).unwrap_or_default())
}

/// Whether an error has been reported.
pub(crate) fn has_failed() -> bool {
    REPORTED.load(Ordering::Relaxed) != u16::MAX
}

/// Prints a remark that does not change the status.
pub(crate) fn note(message: impl fmt::Display) {
    say("note", AnsiColor::Cyan, &terminal::escape(&message.to_string()));
}

/// Prints an error that is not to decide the status. One from [`exit_with`] has nothing to print.
pub(crate) fn note_error(error: &anyhow::Error) {
    Some(format!("{error:#}")).filter(|message| !message.is_empty()).inspect(|message| note(message));
}

/// Prints a finding. The status that it leads to is the caller's business.
pub(crate) fn print_finding(finding: &Finding) {
    print_escaped(&finding.to_string());
}

/// Prints lines in which the names are escaped already.
pub(crate) fn print_escaped(text: &str) {
    write_to_standard_error(format!("{text}\n").as_bytes());
}

fn say(label: &str, color: AnsiColor, message: &str) {
    let style = Style::new().bold().fg_color(Some(color.into()));
    let message = terminal::escape_keeping_layout(message);
    let mut text = AutoStream::new(Vec::new(), AutoStream::choice(&io::stderr()));
    _ = writeln!(text, "{style}{label}:{style:#} {message}");
    write_to_standard_error(&text.into_inner());
}

pub(crate) fn write_to_standard_error(text: &[u8]) {
    // Standard error can be the same stalled pipe as standard output, and must not hold up `--timeout` either.
    static ERRORS: LazyLock<Mutex<Sink<io::Stderr>>> =
        LazyLock::new(|| Mutex::new(Sink::new(io::stderr(), "standard error")));
    let write = || ERRORS.lock().unwrap_or_else(PoisonError::into_inner).write_all(text);
    // With standard error gone, there is nobody left to tell.
    _ = terminal::without_progress(write);
}

/// The outcome of steps that each ran whatever became of the others: the first failure, with a note for each later
/// one. A listing whose reader has left is no failure, and so cannot hide one.
pub(crate) fn combine(outcomes: impl IntoIterator<Item = anyhow::Result<()>>) -> anyhow::Result<()> {
    let mut failures = outcomes.into_iter().filter_map(Result::err).filter(|error| !error.chain().any(is_closed_pipe));
    let Some(first) = failures.next() else { return Ok(()) };
    let mut said = HashSet::from([format!("{first:#}")]);
    failures.filter(|error| said.insert(format!("{error:#}"))).for_each(|error| note_error(&error));
    Err(first)
}

/// Reports how the command ended, and gives the process's status.
pub(crate) fn conclude(result: anyhow::Result<()>) -> ExitCode {
    terminal::end_progress();
    if let Err(error) = result {
        let explained = has_failed() && matches!(error.downcast_ref(), Some(wavetap_object::Error::NothingReadable));
        if !explained && !error.chain().any(is_closed_pipe) {
            report(&error);
        }
    }
    ExitCode::from(u8::try_from(REPORTED.load(Ordering::Relaxed)).unwrap_or(0))
}

/// Whether the reader of a listing has left. The errors of all other outputs are `wavetap_output::Error`s.
fn is_closed_pipe(cause: &(dyn std::error::Error + 'static)) -> bool {
    let direct = cause.downcast_ref().map(io::Error::kind);
    direct.or_else(|| cause.downcast_ref::<serde_json::Error>()?.io_error_kind()) == Some(io::ErrorKind::BrokenPipe)
}
