//! One module a subcommand. Each has `Options`, whose doc comment is its help, with a method `run`.

mod disasm;
mod launch;
mod ls;
mod run;

pub(crate) const OVERVIEW: &str = "\
INPUT is a file that holds AMD GPU code, a code object URI or a directory. `wavetap help COMMAND` has examples.

Exit status: 1 bad input, 2 wrong usage, 3 a finding, 4 valid input that wavetap cannot handle, 124 timeout.";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Ls(ls::Options),
    Disasm(disasm::Options),
    Launch(launch::Options),
    Run(run::Options),
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Ls(options) => options.run(),
            Self::Disasm(options) => options.run(),
            Self::Launch(options) => options.run(),
            Self::Run(options) => options.run(),
        }
    }
}
