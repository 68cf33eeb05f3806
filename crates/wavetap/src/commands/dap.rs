//! `wavetap dap`: the debugger as a server for the Debug Adapter Protocol.

use std::cell::RefCell;

use anyhow::Result;
use clap::Parser;

use super::debug::debuggee::Debuggee;
use crate::status;

const DETAILS: &str = "\
Do not run this by hand: set `wavetap dap` as the debug adapter in your editor, which then talks
to it on standard input and output. It debugs the same things as `wavetap debug`.

Examples of configurations for `wavetap dap`: a program, one kernel on the emulator, and a running process:
  {\"request\": \"launch\", \"program\": \"./saxpy\", \"gpu\": \"gfx942\"}
  {\"request\": \"launch\", \"program\": \"fill.hsaco\", \"grid\": 1, \"block\": 4, \"args\": [\"out:-:i32x4\"]}
  {\"request\": \"attach\", \"pid\": 4711}";

/// Debug GPU code from an editor, through the Debug Adapter Protocol
#[derive(clap::Args)]
#[command(after_help = DETAILS)]
pub(crate) struct Options {}

/// An editor's launch configuration, parsed as the arguments of `wavetap debug`.
#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct Configuration {
    #[command(flatten)]
    debuggee: Debuggee,
}

impl Options {
    pub fn run(self) -> Result<()> {
        // Keep the virtual GPUs here, because they must outlive the session.
        let gpus = RefCell::new(None);
        Ok(wavetap_debug::serve_dap(|arguments| {
            let configuration = Configuration::try_parse_from(arguments).map_err(|error| first_paragraph(&error))?;
            let (prepared, mut problems) = status::collect(|| configuration.debuggee.prepare());
            problems.extend(prepared.as_ref().err().map(status::describe));
            let (inferior, prepared_gpus) =
                prepared.ok().filter(|_| problems.is_empty()).ok_or_else(|| problems.join("\n"))?;
            gpus.replace(prepared_gpus);
            Ok(inferior)
        })?)
    }
}

/// The cause in a clap error, without the usage text and the hint about `--help`, which are no use in an editor.
fn first_paragraph(error: &clap::Error) -> String {
    let text = error.to_string();
    text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ").into()
}
