//! `cargo xtask isa`: keeps the instruction tables in step with LLVM, which is only ever asked as a black box.

mod learn;
pub mod llvm_mc;
pub mod sweep;

use std::path::PathBuf;

use anyhow::Result;
pub use learn::check_tables;
use wavetap_testkit::workspace_root;

/// Maintain the instruction tables
#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    task: Task,
}

#[derive(clap::Subcommand)]
enum Task {
    /// Ask llvm-mc about every opcode, and rewrite operations.txt and signatures.txt
    Learn(learn::Options),
}

impl Options {
    pub fn run(self) -> Result<()> {
        match self.task {
            Task::Learn(options) => options.run(),
        }
    }
}

pub fn description_folder() -> PathBuf {
    workspace_root().join("crates/isa/description")
}
