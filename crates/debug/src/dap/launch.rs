//! `initialize`, `launch` and `attach`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Stdio;

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::output::Stream;
use super::{Adapter, Client, Server};
use crate::Result;
use crate::error::command_error;
use crate::session::{Inferior, Session};

/// The arguments of `initialize`: how the editor counts lines and columns, and what it supports.
#[derive(Clone, Copy, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ClientOptions {
    lines_start_at1: bool,
    columns_start_at1: bool,
    pub(super) supports_invalidated_event: bool,
}

impl Default for ClientOptions {
    fn default() -> Self {
        Self { lines_start_at1: true, columns_start_at1: true, supports_invalidated_event: false }
    }
}

impl ClientOptions {
    pub(super) fn line_to_editor(self, line: u32) -> u32 {
        line.saturating_sub((!self.lines_start_at1).into())
    }

    pub(super) fn line_from_editor(self, line: u32) -> u32 {
        line.saturating_add((!self.lines_start_at1).into())
    }

    pub(super) fn first_column(self) -> u32 {
        self.columns_start_at1.into()
    }
}

pub(super) fn capabilities() -> Json {
    json!({
        "supportsConfigurationDoneRequest": true,
        "supportsTerminateRequest": true,
        "supportTerminateDebuggee": true,
        "supportsFunctionBreakpoints": true,
        "supportsConditionalBreakpoints": true,
        "supportsHitConditionalBreakpoints": true,
        "supportsInstructionBreakpoints": true,
        "supportsDataBreakpoints": true,
        "supportsSteppingGranularity": true,
        "supportsDelayedStackTraceLoading": true,
        "supportsExceptionInfoRequest": true,
        "supportsEvaluateForHovers": true,
        "supportsValueFormattingOptions": true,
        "supportsCompletionsRequest": true,
        "supportsSetVariable": true,
        "supportsSetExpression": true,
        "supportsDisassembleRequest": true,
        "supportsReadMemoryRequest": true,
        "supportsWriteMemoryRequest": true,
    })
}

/// The value of `grid` or `block` in a launch configuration.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number, an array of numbers, or a string such as \"16,16\"")]
enum Dimensions {
    One(u64),
    Several(Vec<u64>),
    Text(String),
}

impl Dimensions {
    fn text(&self) -> String {
        match self {
            Self::One(size) => size.to_string(),
            Self::Several(sizes) => sizes.iter().map(u64::to_string).collect::<Vec<_>>().join(","),
            Self::Text(text) => text.clone(),
        }
    }
}

/// A launch configuration. Unknown keys are ignored, because editors add their own.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct LaunchArguments {
    program: Option<String>,
    args: Vec<String>,
    cwd: Option<PathBuf>,
    /// Changes to the environment. A `null` value removes a variable.
    env: BTreeMap<String, Option<String>>,
    gpu: Option<String>,
    kernel: Option<String>,
    grid: Option<Dimensions>,
    block: Option<Dimensions>,
    options: Vec<String>,
    no_debug: bool,
}

impl LaunchArguments {
    /// The equivalent arguments of `wavetap debug`.
    fn command_line(&self) -> Result<Vec<String>> {
        let program = self.program.as_ref().ok_or_else(|| {
            command_error!(
                "The launch configuration needs a `program`: a ROCm program, or the file that holds a kernel."
            )
        })?;
        let [grid, block] = [&self.grid, &self.block].map(|sizes| sizes.as_ref().map(Dimensions::text));
        let is_kernel = self.kernel.is_some() || grid.is_some() || block.is_some();
        if is_kernel && (grid.is_none() || block.is_none()) {
            return Err(command_error!("To launch one kernel, the configuration needs both `grid` and `block`."));
        }
        let gpu = if is_kernel { "target" } else { "gpu" };
        let named = [(gpu, &self.gpu), ("kernel", &self.kernel), ("grid", &grid), ("block", &block)];
        let named = named.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value.as_ref()?)));
        let inferior = (!is_kernel).then(|| "--".into()).into_iter().chain([program.clone()]).chain(self.args.clone());
        Ok(named.chain(self.options.clone()).chain(inferior).collect())
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected the number of a process")]
enum Pid {
    Number(u32),
    /// An editor's process picker gives the ID as a string.
    Text(String),
}

#[derive(Deserialize)]
pub(super) struct AttachArguments {
    #[serde(alias = "processId")]
    pid: Pid,
}

fn session(inferior: Inferior, client: &Client) -> Session {
    let client = client.clone();
    Session::new(inferior, Box::new(move |message| client.log(message)))
}

impl Server<'_> {
    /// Starts the inferior, and leaves it stopped until the editor has set its breakpoints.
    pub(super) fn launch(&self, launch: LaunchArguments) -> Result<Adapter> {
        if let Some(folder) = &launch.cwd {
            std::env::set_current_dir(folder)
                .map_err(|error| command_error!("Cannot go to {}: {error}.", folder.display()))?;
        }
        let (mut inferior, mut streams) =
            ((self.inferior)(&launch.command_line()?).map_err(crate::Error::Command)?, vec![]);
        if let Inferior::Program(command) = inferior {
            let open = |category| {
                let opened = Stream::open(category, self.client.clone());
                opened.map_err(|error| command_error!("Cannot capture the program's output: {error}."))
            };
            let (out, err) = (open("stdout")?, open("stderr")?);
            streams = vec![out.clone(), err.clone()];
            inferior = Inferior::Program(Box::new(move |arguments| {
                let mut command = command(arguments);
                command.stdin(Stdio::null()).stdout(out.stdio()).stderr(err.stdio());
                launch.env.iter().for_each(|(name, value)| set_variable(&mut command, name, value.as_deref()));
                command
            }));
        }
        let mut session = session(inferior, &self.client);
        session.start(None)?;
        let mut adapter = Adapter::new(self, session);
        (adapter.streams, adapter.ignores_breakpoints) = (streams, launch.no_debug);
        Ok(adapter)
    }

    pub(super) fn attach(&self, AttachArguments { pid }: AttachArguments) -> Result<Adapter> {
        let pid = match pid {
            Pid::Number(pid) => pid,
            Pid::Text(text) => {
                text.trim().parse().map_err(|_| command_error!("`{text}` is not the number of a process."))?
            }
        };
        let inferior = (self.inferior)(&[format!("--pid={pid}")]).map_err(crate::Error::Command)?;
        let mut session = session(inferior, &self.client);
        session.attach(pid)?;
        Ok(Adapter::new(self, session))
    }
}

/// Sets or removes an environment variable. `LD_PRELOAD` is appended to instead, because it loads the virtual GPU.
fn set_variable(command: &mut std::process::Command, name: &str, value: Option<&str>) {
    let preloaded = command.get_envs().find(|(other, _)| name == "LD_PRELOAD" && *other == name);
    match (preloaded.and_then(|(_, ours)| ours).map(|ours| ours.display().to_string()), value) {
        (Some(ours), value) => command.env(name, format!("{ours} {}", value.unwrap_or_default())),
        (None, Some(value)) => command.env(name, value),
        (None, None) => command.env_remove(name),
    };
}
