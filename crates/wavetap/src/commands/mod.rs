//! One module for each subcommand. Each has `Options`, whose doc comment is its help, with a method `run`.

mod addr2line;
pub(crate) mod check;
mod completions;
mod dap;
pub(crate) mod debug;
mod diff;
mod disasm;
mod extract;
mod header;
mod instrument;
mod kernels;
mod launch;
mod lint;
mod ls;
mod readelf;
pub(crate) mod report;
pub(crate) mod roc_obj;
mod run;

pub(crate) const OVERVIEW: &str = "\
INPUT is a file or package that holds AMD GPU code, a code object URI or a directory. `wavetap help COMMAND` has examples.

Exit status: 1 bad input, 2 wrong usage, 3 a problem found in the GPU program, 4 valid input that wavetap cannot \
handle, 124 timeout.";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Ls(ls::Options),
    Extract(extract::Options),
    Readelf(readelf::Options),
    Kernels(kernels::Options),
    Disasm(disasm::Options),
    Addr2line(addr2line::Options),
    Diff(diff::Options),
    Lint(lint::Options),
    Launch(launch::Options),
    Run(run::Options),
    Check(check::Options),
    Instrument(instrument::Options),
    Report(report::Options),
    Debug(debug::Options),
    Dap(dap::Options),
    Header(header::Options),
    Completions(completions::Options),
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Ls(options) => options.run(),
            Self::Extract(options) => options.run(),
            Self::Readelf(options) => options.run(),
            Self::Kernels(options) => options.run(),
            Self::Disasm(options) => options.run(),
            Self::Addr2line(options) => options.run(),
            Self::Diff(options) => options.run(),
            Self::Lint(options) => options.run(),
            Self::Launch(options) => options.run(),
            Self::Run(options) => options.run(),
            Self::Check(options) => options.run(),
            Self::Instrument(options) => options.run(),
            Self::Report(options) => options.run(),
            Self::Debug(options) => options.run(),
            Self::Dap(options) => options.run(),
            Self::Header(options) => options.run(),
            Self::Completions(options) => options.run(),
        }
    }
}
