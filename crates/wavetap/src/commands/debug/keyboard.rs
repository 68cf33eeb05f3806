//! Reads the user's commands, with history and completion, and handles the signals that interrupt or end the debugger.
//!
//! Lines are read on a separate thread. Only the main thread can detach from the inferior, so it must stay free to
//! handle a SIGTERM that arrives at the prompt.

use std::io::{self, IsTerminal};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::sync::{Arc, mpsc};
use std::{env, fs, thread};

use anyhow::{Context, Result};
use nix::sys::termios::{SetArg, Termios, tcgetattr, tcsetattr};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use wavetap_debug::{Console, Script};

type Candidates = (usize, Vec<String>);

enum Message {
    Line(rustyline::Result<String>),
    Complete(String, mpsc::Sender<Candidates>),
    Signalled,
}

pub(super) struct Keyboard {
    prompts: mpsc::Sender<&'static str>,
    messages: mpsc::Receiver<Message>,
    /// The signal that has asked the debugger to exit, or zero.
    fatal_signal: Arc<AtomicU8>,
    /// The terminal's settings, which are restored on exit. The line editor changes them, and may still be reading
    /// then.
    terminal: Option<Termios>,
}

impl Keyboard {
    pub fn new(interrupt: Arc<AtomicBool>) -> Result<Self> {
        let ((prompts, prompt_receiver), (sender, messages)) = (mpsc::channel(), mpsc::channel());
        let fatal_signal = Arc::new(AtomicU8::new(0));
        let (mut signals, fatal, wake) =
            (Signals::new([SIGINT, SIGHUP, SIGQUIT, SIGTERM])?, fatal_signal.clone(), sender.clone());
        thread::Builder::new().name("signals".into()).spawn(move || {
            for signal in signals.forever() {
                if signal != SIGINT {
                    fatal.store(signal as u8, Ordering::Relaxed);
                    _ = wake.send(Message::Signalled);
                }
                interrupt.store(true, Ordering::Relaxed);
            }
        })?;
        thread::Builder::new().name("keyboard".into()).spawn(move || {
            read_lines(&prompt_receiver, &sender).unwrap_or_else(|error| _ = sender.send(Message::Line(Err(error))));
        })?;
        Ok(Self { prompts, messages, fatal_signal, terminal: None })
    }

    /// The signal that has asked the debugger to exit, if any.
    pub fn fatal_signal(&self) -> Option<u8> {
        Some(self.fatal_signal.load(Ordering::Relaxed)).filter(|&signal| signal != 0)
    }

    /// Reads a command, and asks for confirmation if it needs that. `None` at the end of the input, or after a fatal
    /// signal.
    pub fn read(&mut self, console: &mut Console) -> Result<Option<String>> {
        while let Some(line) = self.ask(console.prompt(), console)? {
            let Some(question) = console.confirmation_prompt(&line).filter(|_| self.terminal.is_some()) else {
                return Ok(Some(line));
            };
            match self.ask(question, console)? {
                Some(answer) if answer.trim().starts_with(['y', 'Y']) => return Ok(Some(line)),
                Some(_) => super::tell("Not confirmed."),
                None => break,
            }
        }
        Ok(None)
    }

    fn ask(&mut self, prompt: &'static str, console: &mut Console) -> Result<Option<String>> {
        self.terminal = tcgetattr(io::stdin()).ok();
        _ = self.prompts.send(prompt);
        loop {
            match self.messages.recv() {
                Ok(Message::Complete(line, answer)) => _ = answer.send(console.complete(&line)),
                Ok(Message::Line(Err(ReadlineError::Interrupted))) => _ = self.prompts.send(prompt),
                Ok(Message::Line(Err(ReadlineError::Eof)) | Message::Signalled) | Err(_) => return Ok(None),
                Ok(Message::Line(line)) => return line.map(Some).context("cannot read a command"),
            }
        }
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        if let Some(settings) = &self.terminal {
            _ = tcsetattr(io::stdin(), SetArg::TCSANOW, settings);
        }
    }
}

/// Reads one line for each prompt. It reads nothing between prompts, because the input then belongs to the inferior.
fn read_lines(prompts: &mpsc::Receiver<&'static str>, messages: &mpsc::Sender<Message>) -> rustyline::Result<()> {
    let mut prompts = prompts.iter().peekable();
    if prompts.peek().is_none() {
        return Ok(());
    }
    if !io::stdin().is_terminal() {
        let mut script = Script::new(io::stdin().lock());
        for _ in prompts {
            _ = messages.send(Message::Line(script.next().map_or(Err(ReadlineError::Eof), |line| Ok(line?))));
        }
        return Ok(());
    }
    let config =
        Config::builder().completion_type(CompletionType::List).bracketed_paste(false).max_history_size(1000)?;
    let mut editor = Editor::<_, FileHistory>::with_config(config.build())?;
    editor.set_helper(Some(Completion(messages.clone())));
    // Ignore errors with the history file, because the debugger works without it.
    let history = history_file().inspect(|file| _ = editor.load_history(file));
    for prompt in prompts {
        let line = editor.readline(prompt);
        if let Ok(line) = &line
            && !prompt.contains('?')
            && editor.add_history_entry(line)?
        {
            history.iter().for_each(|file| _ = editor.append_history(file));
        }
        _ = messages.send(Message::Line(line));
    }
    Ok(())
}

fn history_file() -> Option<PathBuf> {
    let chosen = env::var_os("XDG_STATE_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let folder = chosen.or_else(|| Some(env::home_dir()?.join(".local/state")))?.join("wavetap");
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok().map(|()| folder.join("history"))
}

/// Gets completions from the main thread, which owns the session.
struct Completion(mpsc::Sender<Message>);

impl Completer for Completion {
    type Candidate = String;

    fn complete(&self, line: &str, cursor: usize, _: &rustyline::Context) -> rustyline::Result<Candidates> {
        let (answer, candidates) = mpsc::channel();
        _ = self.0.send(Message::Complete(line[..cursor].into(), answer));
        Ok(candidates.recv().unwrap_or_default())
    }
}

impl rustyline::Helper for Completion {}
impl rustyline::highlight::Highlighter for Completion {}
impl rustyline::validate::Validator for Completion {}
impl rustyline::hint::Hinter for Completion {
    type Hint = String;
}
