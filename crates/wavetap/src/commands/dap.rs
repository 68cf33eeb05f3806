//! `wavetap dap`

use std::cell::RefCell;

use anyhow::Result;
use clap::Parser;

use super::debug::debuggee::Debuggee;
use crate::status;

const DETAILS: &str = "\
An editor starts this, and speaks the Debug Adapter Protocol on its standard input and output.

Examples, for an editor whose adapter command is `wavetap dap`:
  {\"request\": \"launch\", \"program\": \"./saxpy\", \"gpu\": \"gfx942\"}
  {\"request\": \"launch\", \"program\": \"fill.hsaco\", \"grid\": 1, \"block\": 4, \"args\": [\"out:-:i32x4\"]}
  {\"request\": \"attach\", \"pid\": 4711}";

/// The debugger for editors
#[derive(clap::Args)]
#[command(after_help = DETAILS)]
pub(crate) struct Options {}

/// An editor's configuration, as the arguments of `wavetap debug`.
#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct Configuration {
    #[command(flatten)]
    debuggee: Debuggee,
}

impl Options {
    pub fn run(self) -> Result<()> {
        // The virtual GPUs must outlive the session.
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

/// What is wrong, with none of the advice that is meant for a terminal.
fn first_paragraph(error: &clap::Error) -> String {
    let text = error.to_string();
    text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ").into()
}
