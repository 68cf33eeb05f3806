//! `wavetap ls`: lists code objects.

mod needs;
mod process;

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use wavetap_object::EntrySummary;

use crate::options::input::{self, Filter};
use crate::{output, terminal};

/// List the code objects in files, or check that the files have code for a GPU
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  wavetap ls librocrand.so
  wavetap ls --target gfx90a --json /opt/rocm/lib
  wavetap ls --pid $(pidof solver)
  wavetap ls --needs gfx1151,gfx90a:xnack+ .venv")]
pub(crate) struct Options {
    #[arg(value_name = "INPUT", required_unless_present = "pid", help = input::HELP, value_hint = clap::ValueHint::AnyPath)]
    inputs: Vec<OsString>,
    #[command(flatten)]
    filter: Filter,
    /// Check that every bundle has code for these GPUs (comma-separated); name those that do not, and exit with status
    /// 3
    #[arg(long, value_name = "ID", value_delimiter = ',', conflicts_with_all = ["target", "kernel"])]
    needs: Vec<String>,
    /// List the code objects that the running process with this ID has loaded, with their load addresses
    #[arg(long, value_name = "N", value_parser = crate::options::numbers::unsigned::<u32>, conflicts_with_all = ["inputs", "needs"])]
    pid: Option<u32>,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

impl Options {
    pub fn run(self) -> Result<()> {
        if let Some(pid) = self.pid {
            return process::run(pid, &self.filter, self.json);
        }
        let search = self.filter.search(&self.inputs)?;
        if !self.needs.is_empty() {
            return needs::run(&search, &self.needs, self.json);
        }
        let (mut out, mut rows) = (output::stdout(), Vec::new());
        search.map_each(
            |found| Ok(EntrySummary::of(&found.entry)),
            |row| {
                if self.json {
                    output::json_line(&mut out, &row)?;
                } else {
                    rows.push(row);
                }
                anyhow::Ok(())
            },
        )?;
        if !rows.is_empty() {
            write_table(&mut out, rows)?;
        }
        Ok(out.flush()?)
    }
}

fn write_table(out: &mut dyn Write, rows: Vec<EntrySummary>) -> std::io::Result<()> {
    let member = if rows.iter().any(|row| row.member.is_some()) { "MEMBER" } else { "" };
    let mut table = vec![["BUNDLE", "TARGET", "KIND", "SIZE", member, "URI"].map(str::to_owned)];
    table.extend(rows.into_iter().map(|row| {
        let kind = row.version.map_or(row.kind.to_owned(), |version| format!("{} v{version}", row.kind));
        [row.bundle.to_string(), row.target, kind, row.size.to_string(), row.member.unwrap_or_default(), row.uri]
    }));
    terminal::write_table(out, &[0, 3], &table)
}
