//! `wavetap completions`: prints a completion script for a shell.

use std::io::Write;

use anyhow::Result;
use clap::CommandFactory;
use clap::builder::PossibleValuesParser;
use clap_complete::Shell;
use wavetap_isa::{Chip, Generation};

use crate::{Cli, output};

/// Print a script that lets a shell complete wavetap's arguments
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  source <(wavetap completions bash)
  wavetap completions fish > ~/.config/fish/completions/wavetap.fish")]
pub(crate) struct Options {
    /// The shell to print the script for
    shell: Shell,
}

impl Options {
    pub fn run(self) -> Result<()> {
        // These options accept more than a list could hold, so the parser has no possible values for them. The script
        // still offers the names of the chips.
        let chips = || Chip::all().filter(|chip| chip.generation() > Generation::R600).map(Chip::name);
        let offer_chips = |arg: clap::Arg| match arg.get_long() {
            Some("target" | "needs" | "gpu") => arg.value_parser(PossibleValuesParser::new(chips())),
            _ => arg,
        };
        let mut command = Cli::command().mut_subcommands(|command| command.mut_args(offer_chips));
        // The generator panics on a failed write, so it gets a buffer.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "wavetap", &mut script);
        let mut out = output::stdout();
        out.write_all(&script)?;
        Ok(out.flush()?)
    }
}
