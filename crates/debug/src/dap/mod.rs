//! The session for editors, through the Debug Adapter Protocol.

mod breakpoints;
mod console;
mod inbox;
mod memory;
mod motion;
mod output;
mod stack;
mod start;
mod variables;
mod wire;

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::thread;

use serde::Deserialize;
use serde_json::{Value as Json, json};

use self::breakpoints::{Breakpoints, List, Wishes};
use self::inbox::{Inbox, Mail};
use self::motion::{Motion, Step};
use self::output::Stream;
use self::start::Habits;
use self::variables::{Evaluation, Handles, Reference};
use self::wire::{Client, Request};
use crate::Result;
use crate::console::Notebook;
use crate::error::refusal;
use crate::session::{Session, Subject};

/// Makes what is to be debugged from arguments of `wavetap debug`, or says what is wrong with them.
type MakeSubject<'a> = &'a dyn Fn(&[String]) -> Result<Subject, String>;

/// Serves one editor through the Debug Adapter Protocol, until it disconnects or a signal asks the process to end.
///
/// The protocol takes over standard input and output: whatever else the process prints then goes to standard error.
/// `subject` gets a launch configuration as arguments of `wavetap debug`. An error means that the input broke the
/// protocol's framing. Either way, a program that was started is killed, and one that was attached to runs on.
pub fn serve_dap(subject: impl Fn(&[String]) -> Result<Subject, String>) -> io::Result<()> {
    let client = Client::new(File::from(io::stdout().as_fd().try_clone_to_owned()?));
    nix::unistd::dup2_stdout(io::stderr())?;
    let server = Server { client, inbox: Inbox::default(), habits: Habits::default(), subject: &subject };

    let (inbox, client) = (server.inbox.clone(), server.client.clone());
    thread::Builder::new().name("requests".into()).spawn(move || inbox.fill(BufReader::new(io::stdin()), &client))?;
    let (inbox, (mut signals, handler)) = (server.inbox.clone(), io::pipe()?);
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
        signal_hook::low_level::pipe::register(signal, handler.try_clone()?)?;
    }
    thread::Builder::new().name("signals".into()).spawn(move || inbox.post(Mail::End(signals.read_exact(&mut [0]))))?;
    server.serve()
}

struct Server<'a> {
    client: Client,
    inbox: Inbox,
    habits: Habits,
    subject: MakeSubject<'a>,
}

/// A session, with what the editor knows of it.
struct Adapter {
    client: Client,
    inbox: Inbox,
    habits: Habits,
    session: Session,
    notebook: Notebook,
    /// The frame that came with the console's last line.
    console_frame: Option<Reference>,
    streams: Vec<Arc<Stream>>,
    breakpoints: Breakpoints,
    ignores_breakpoints: bool,
    handles: Handles,
    /// What the editor takes the program to be doing. It is carried on whenever no request waits.
    motion: Option<Motion>,
    /// The answer to `exceptionInfo`.
    exception: Option<Json>,
    /// Events that must follow the current response.
    due: Vec<(&'static str, Json)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Disconnect {
    terminate_debuggee: Option<bool>,
}

impl Server<'_> {
    fn serve(mut self) -> io::Result<()> {
        let mut adapter: Option<Adapter> = None;
        loop {
            let is_moving = adapter.as_ref().is_some_and(|adapter| adapter.motion.is_some());
            match if is_moving { self.inbox.poll() } else { self.inbox.wait() } {
                Some(Mail::End(result)) => return result,
                Some(Mail::Request(request)) => {
                    let result = self.answer(&request, &mut adapter);
                    self.client.respond(&request, result);
                    if request.command == "disconnect" {
                        return Ok(());
                    }
                }
                None => adapter.iter_mut().for_each(Adapter::carry_on),
            }
            adapter.iter_mut().for_each(Adapter::announce);
        }
    }

    fn answer(&mut self, request: &Request, adapter: &mut Option<Adapter>) -> Result<Json> {
        let started = match (request.command.as_str(), &mut *adapter) {
            ("initialize", _) => {
                self.habits = request.arguments()?;
                return Ok(start::capabilities());
            }
            ("launch", None) => self.launch(request.arguments()?)?,
            ("attach", None) => self.attach(request.arguments()?)?,
            ("launch" | "attach", Some(_)) => return Err(refusal!("This adapter has a program already.")),
            (_, Some(adapter)) => return adapter.answer(request),
            ("disconnect" | "terminate", None) => return Ok(Json::Null),
            (command, None) => return Err(refusal!("`{command}` needs a program: send `launch` or `attach` first.")),
        };
        *adapter = Some(started);
        Ok(Json::Null)
    }
}

impl Adapter {
    /// The editor sends its breakpoints when it hears `initialized`.
    fn new(server: &Server, session: Session) -> Self {
        let method = if session.is_attached() { "attach" } else { "launch" };
        let process = session.process().map(|id| {
            (
                "process",
                json!({ "name": format!("process {id}"), "systemProcessId": id.as_raw(), "startMethod": method }),
            )
        });
        Self {
            client: server.client.clone(),
            inbox: server.inbox.clone(),
            habits: server.habits,
            session,
            notebook: Notebook::default(),
            console_frame: None,
            streams: Vec::new(),
            breakpoints: Breakpoints::default(),
            ignores_breakpoints: false,
            handles: Handles::default(),
            motion: None,
            exception: None,
            due: process.into_iter().chain([("initialized", json!({}))]).collect(),
        }
    }

    fn answer(&mut self, request: &Request) -> Result<Json> {
        match request.command.as_str() {
            "setBreakpoints" => {
                let wishes: Wishes = request.arguments()?;
                self.set_breakpoints(wishes.file()?, wishes)
            }
            "setFunctionBreakpoints" => self.set_breakpoints(List::Functions, request.arguments()?),
            "setInstructionBreakpoints" => self.set_breakpoints(List::Instructions, request.arguments()?),
            "setDataBreakpoints" => self.set_breakpoints(List::Data, request.arguments()?),
            "dataBreakpointInfo" => self.data_breakpoint_info(request.arguments()?),
            // A wave's exceptions always stop it.
            "setExceptionBreakpoints" => Ok(Json::Null),

            "configurationDone" => self.begin(Motion::Continue).map(|()| Json::Null),
            "continue" => self.begin(Motion::Continue).map(|()| json!({ "allThreadsContinued": true })),
            "next" => self.begin_step(Step::Over, request.arguments()?),
            "stepIn" => self.begin_step(Step::In, request.arguments()?),
            "stepOut" => self.begin_step(Step::Out, request.arguments()?),
            "pause" => Ok(self.pause()),
            "exceptionInfo" => self.exception.clone().ok_or_else(|| refusal!("The last stop was for no exception.")),

            "threads" => self.threads(),
            "stackTrace" => self.stack_trace(request.arguments()?),
            "scopes" => self.scopes(request.arguments()?),
            "variables" => self.variables(request.arguments()?),
            "setVariable" => self.set_variable(request.arguments()?),
            "evaluate" | "setExpression" => match request.arguments::<Evaluation>()? {
                typed if typed.context.as_deref() == Some("repl") => self.console(typed),
                evaluation => self.evaluate(evaluation),
            },
            "completions" => self.completions(request.arguments()?),
            "readMemory" => self.read_memory(request.arguments()?),
            "writeMemory" => self.write_memory(request.arguments()?),
            "disassemble" => self.disassemble(request.arguments()?),

            "terminate" => self.end(Some(true)),
            "disconnect" => self.end(request.arguments::<Disconnect>()?.terminate_debuggee),
            command => Err(refusal!("wavetap does not take the request `{command}`.")),
        }
    }

    /// Unless the editor says otherwise, only a program that was started here is killed.
    fn end(&mut self, kill: Option<bool>) -> Result<Json> {
        if self.session.is_live() {
            self.terminated();
            // The program's output would lead nowhere once the adapter has gone, so only an attached one can stay.
            let stays = self.session.is_attached() && kill != Some(true);
            if stays { self.session.detach() } else { self.session.kill() }?;
        }
        Ok(Json::Null)
    }

    fn announce(&mut self) {
        if !self.due.is_empty() {
            self.streams.iter().for_each(|stream| stream.flush());
        }
        if self.session.is_live() {
            self.announce_breakpoints();
        }
        self.due.drain(..).for_each(|(name, body)| self.client.event(name, body));
    }
}
