//! The front end for editors: a server for the Debug Adapter Protocol (DAP).

mod breakpoints;
mod console;
mod execution;
mod launch;
mod memory;
mod output;
mod request_queue;
mod stack;
mod transport;
mod variables;

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::thread;

use serde::Deserialize;
use serde_json::{Value as Json, json};

use self::breakpoints::{BreakpointList, Breakpoints, SetBreakpointsArguments};
use self::execution::{ResumeAction, Step};
use self::launch::ClientOptions;
use self::output::Stream;
use self::request_queue::{Message, RequestQueue};
use self::transport::{Client, Request};
use self::variables::{EvaluateArguments, Handles, Reference};
use crate::Result;
use crate::console::ConsoleState;
use crate::error::command_error;
use crate::session::{Inferior, Session};

/// Builds the inferior from arguments of `wavetap debug`, or says what is wrong with them.
type MakeInferior<'a> = &'a dyn Fn(&[String]) -> Result<Inferior, String>;

/// Serves one editor through the Debug Adapter Protocol, until it disconnects or a signal asks the process to end.
///
/// The protocol takes over standard input and output, so anything else that the process prints goes to standard error.
/// `inferior` gets the editor's launch configuration as arguments of `wavetap debug`.
///
/// An error means that the input broke the protocol's framing. With or without one, an inferior that was started is
/// killed, and one that was attached to keeps running.
pub fn serve_dap(inferior: impl Fn(&[String]) -> Result<Inferior, String>) -> io::Result<()> {
    let client = Client::new(File::from(io::stdout().as_fd().try_clone_to_owned()?));
    nix::unistd::dup2_stdout(io::stderr())?;
    let server = Server {
        client,
        queue: RequestQueue::default(),
        client_options: ClientOptions::default(),
        inferior: &inferior,
    };

    let (queue, client) = (server.queue.clone(), server.client.clone());
    thread::Builder::new()
        .name("requests".into())
        .spawn(move || queue.read_requests(BufReader::new(io::stdin()), &client))?;
    let (queue, (mut signals, handler)) = (server.queue.clone(), io::pipe()?);
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
        signal_hook::low_level::pipe::register(signal, handler.try_clone()?)?;
    }
    thread::Builder::new()
        .name("signals".into())
        .spawn(move || queue.push(Message::End(signals.read_exact(&mut [0]))))?;
    server.serve()
}

/// The connection to the editor, which exists before there is a session.
struct Server<'a> {
    client: Client,
    queue: RequestQueue,
    client_options: ClientOptions,
    inferior: MakeInferior<'a>,
}

/// A debug session, with the state that the editor has been told about. It exists from `launch` or `attach` on.
struct Adapter {
    client: Client,
    queue: RequestQueue,
    client_options: ClientOptions,
    session: Session,
    console_state: ConsoleState,
    /// The frame that the editor sent with the last line typed in its console.
    console_frame: Option<Reference>,
    streams: Vec<Arc<Stream>>,
    breakpoints: Breakpoints,
    ignores_breakpoints: bool,
    handles: Handles,
    /// How the inferior is running, as far as the editor knows. It is really stopped while a request is handled, and is
    /// resumed whenever no request is waiting.
    resume_action: Option<ResumeAction>,
    /// The response to `exceptionInfo`, if the last stop was for a signal.
    exception: Option<Json>,
    /// Events to send after the current response.
    pending_events: Vec<(&'static str, Json)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DisconnectArguments {
    terminate_debuggee: Option<bool>,
}

impl Server<'_> {
    fn serve(mut self) -> io::Result<()> {
        let mut adapter: Option<Adapter> = None;
        loop {
            let is_running = adapter.as_ref().is_some_and(|adapter| adapter.resume_action.is_some());
            match if is_running { self.queue.poll() } else { self.queue.wait() } {
                Some(Message::End(result)) => return result,
                Some(Message::Request(request)) => {
                    let result = self.handle_request(&request, &mut adapter);
                    self.client.respond(&request, result);
                    if request.command == "disconnect" {
                        return Ok(());
                    }
                }
                None => adapter.iter_mut().for_each(Adapter::run_inferior),
            }
            adapter.iter_mut().for_each(Adapter::send_events);
        }
    }

    fn handle_request(&mut self, request: &Request, adapter: &mut Option<Adapter>) -> Result<Json> {
        let started = match (request.command.as_str(), &mut *adapter) {
            ("initialize", _) => {
                self.client_options = request.arguments()?;
                return Ok(launch::capabilities());
            }
            ("launch", None) => self.launch(request.arguments()?)?,
            ("attach", None) => self.attach(request.arguments()?)?,
            ("launch" | "attach", Some(_)) => return Err(command_error!("This adapter has a program already.")),
            (_, Some(adapter)) => return adapter.handle_request(request),
            ("disconnect" | "terminate", None) => return Ok(Json::Null),
            (command, None) => {
                return Err(command_error!("`{command}` needs a program: send `launch` or `attach` first."));
            }
        };
        *adapter = Some(started);
        Ok(Json::Null)
    }
}

impl Adapter {
    /// Queues the `initialized` event, after which the editor sends its breakpoints.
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
            queue: server.queue.clone(),
            client_options: server.client_options,
            session,
            console_state: ConsoleState::default(),
            console_frame: None,
            streams: Vec::new(),
            breakpoints: Breakpoints::default(),
            ignores_breakpoints: false,
            handles: Handles::default(),
            resume_action: None,
            exception: None,
            pending_events: process.into_iter().chain([("initialized", json!({}))]).collect(),
        }
    }

    fn handle_request(&mut self, request: &Request) -> Result<Json> {
        match request.command.as_str() {
            "setBreakpoints" => {
                let arguments: SetBreakpointsArguments = request.arguments()?;
                self.set_breakpoints(arguments.file()?, arguments)
            }
            "setFunctionBreakpoints" => self.set_breakpoints(BreakpointList::Functions, request.arguments()?),
            "setInstructionBreakpoints" => self.set_breakpoints(BreakpointList::Instructions, request.arguments()?),
            "setDataBreakpoints" => self.set_breakpoints(BreakpointList::Data, request.arguments()?),
            "dataBreakpointInfo" => self.data_breakpoint_info(request.arguments()?),
            // There is nothing to configure, because an exception always stops its wave.
            "setExceptionBreakpoints" => Ok(Json::Null),

            "configurationDone" => self.resume(ResumeAction::Continue).map(|()| Json::Null),
            "continue" => self.resume(ResumeAction::Continue).map(|()| json!({ "allThreadsContinued": true })),
            "next" => self.step(Step::Over, request.arguments()?),
            "stepIn" => self.step(Step::In, request.arguments()?),
            "stepOut" => self.step(Step::Out, request.arguments()?),
            "pause" => Ok(self.pause()),
            "exceptionInfo" => {
                self.exception.clone().ok_or_else(|| command_error!("The last stop was not caused by an exception."))
            }

            "threads" => self.threads(),
            "stackTrace" => self.stack_trace(request.arguments()?),
            "scopes" => self.scopes(request.arguments()?),
            "variables" => self.variables(request.arguments()?),
            "setVariable" => self.set_variable(request.arguments()?),
            "evaluate" | "setExpression" => match request.arguments::<EvaluateArguments>()? {
                typed if typed.context.as_deref() == Some("repl") => self.console(typed),
                evaluation => self.evaluate(evaluation),
            },
            "completions" => self.completions(request.arguments()?),
            "readMemory" => self.read_memory(request.arguments()?),
            "writeMemory" => self.write_memory(request.arguments()?),
            "disassemble" => self.disassemble(request.arguments()?),

            "terminate" => self.end(Some(true)),
            "disconnect" => self.end(request.arguments::<DisconnectArguments>()?.terminate_debuggee),
            command => Err(command_error!("wavetap does not take the request `{command}`.")),
        }
    }

    /// Ends the session. An inferior that was attached to is killed only if the editor asks for that.
    fn end(&mut self, kill: Option<bool>) -> Result<Json> {
        if self.session.is_live() {
            self.terminated();
            // Always kill an inferior that the adapter started, because its output goes through the adapter.
            let stays = self.session.is_attached() && kill != Some(true);
            if stays { self.session.detach() } else { self.session.kill() }?;
        }
        Ok(Json::Null)
    }

    /// Sends the queued events, after the inferior's output and the changes to breakpoints.
    fn send_events(&mut self) {
        if !self.pending_events.is_empty() {
            self.streams.iter().for_each(|stream| stream.flush());
        }
        if self.session.is_live() {
            self.send_breakpoint_changes();
        }
        self.pending_events.drain(..).for_each(|(name, body)| self.client.event(name, body));
    }
}
