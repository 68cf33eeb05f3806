//! `wavetap disasm`

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use anyhow::Result;
use wavetap_disasm::{Error, Graph, Observer, Style, write_listing};
use wavetap_object::Uri;

use crate::files::Files;
use crate::options::input::{self, Filter};
use crate::{output, status};

/// Disassemble kernels and device functions
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  wavetap disasm librocrand.so --target gfx90a --kernel init_engines
  wavetap disasm -S --live kernel.hsaco
  wavetap disasm kernel.hsaco --kernel saxpy --cfg saxpy.svg")]
pub(crate) struct Options {
    #[arg(value_name = "INPUT", required = true, help = input::HELP, value_hint = clap::ValueHint::AnyPath)]
    inputs: Vec<OsString>,
    #[command(flatten)]
    filter: Filter,
    /// Show the file and line that instructions come from
    #[arg(short, long)]
    line_numbers: bool,
    /// Show the text of the source lines that instructions come from
    #[arg(short = 'S', long)]
    source: bool,
    /// Show and count the registers whose values may still be read at each instruction, and mark where most are
    #[arg(long)]
    live: bool,
    /// Write the control-flow graph of one function to FILE: as SVG if FILE ends in .svg, and otherwise as Graphviz DOT
    #[arg(long, value_name = "FILE", conflicts_with_all = ["json", "live", "source", "line_numbers"])]
    cfg: Option<PathBuf>,
    /// When to use colour
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    color: clap::ColorChoice,
    /// Print each instruction as a JSON object on a line of its own
    #[arg(long)]
    json: bool,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let search = self.filter.search(&self.inputs)?.including_functions();
        if let Some(path) = &self.cfg {
            Files::with_code(&self.inputs)?.write([path]).check()?;
            let graph = Graph::of_kernel(search.one_kernel()?, &Reporter)?;
            let is_svg = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
            let text = if is_svg { graph.svg() } else { graph.dot() }?;
            return Ok(wavetap_output::save(path, |out| out.write_all(text.as_bytes()))?);
        }
        let Self { line_numbers, source, live, json, .. } = self;
        let coloured = match self.color {
            clap::ColorChoice::Auto => anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never,
            choice => choice == clap::ColorChoice::Always,
        };
        let style = Style { json, coloured, line_numbers, source, live };
        // The errors of the search and of the output decide the status, which goes by their own types.
        write_listing(&search, style, &mut output::stdout(), &Reporter).map_err(|error| match error {
            Error::Object(error) => error.into(),
            Error::Output(error) => error.into(),
            error => error.into(),
        })
    }
}

struct Reporter;

impl Observer for Reporter {
    fn problem(&self, uri: &Uri, error: Error) {
        status::report(&anyhow::Error::new(error).context(uri.to_string()));
    }

    fn note(&self, message: String) {
        status::note(message);
    }
}
