//! What the command tells the program's processes to do.

use std::ffi::OsString;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use wavetap_output::{FileId, Inputs, OutputName, SharedDescriptor};
use wavetap_tools::{Capacity, Plan};

/// [`ToolOptions`](crate::ToolOptions) with their names parsed and their files read. The fields of the same name mean
/// the same.
#[derive(Serialize, Deserialize)]
pub(crate) struct Instrumentation {
    /// Whether the options ask for anything. Even if not, code that was instrumented beforehand is reported on.
    pub is_requested: bool,
    pub plan: Plan,
    pub kernel: Option<String>,
    pub report: Option<OutputName>,
    pub dispatches: Option<OutputName>,
    pub sites: Option<OutputName>,
    pub trace: Option<OutputName>,
    pub trace_buffer: Capacity,
    pub save_objects: Option<OutputName>,
    /// The values of `--set`.
    pub settings: Vec<Setting>,
    /// The variables of `--dump`, each with its index in [`Self::outputs`].
    pub dumps: Vec<(String, usize)>,
    /// The names of the buffers and variables that are saved at the end.
    pub outputs: Vec<OutputName>,
    pub inputs: Inputs,
    pub deadline: Option<SystemTime>,
    /// The streams whose names, such as `/dev/fd/3`, stand for descriptors of the command's process.
    pub descriptors: Vec<(OutputName, SharedDescriptor)>,
    /// What the names of outputs are relative to. The program may change its own working directory.
    pub working_directory: OsString,
    /// Where the command's standard error leads.
    pub standard_error: Option<FileId>,
}

impl Instrumentation {
    /// The outputs that the program's processes write as they run.
    pub fn streams(&self) -> impl Iterator<Item = &OutputName> {
        [&self.dispatches, &self.sites, &self.trace].into_iter().flatten()
    }

    /// The names of the device variables that are set or saved.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.settings.iter().map(|setting| &*setting.symbol).chain(self.dumps.iter().map(|(symbol, _)| &**symbol))
    }

    /// The indices in [`Self::outputs`] that get the variable with this name.
    pub fn dumps_of(&self, symbol: &str) -> impl Iterator<Item = usize> {
        self.dumps.iter().filter(move |(name, _)| name == symbol).map(|&(_, output)| output)
    }

    /// The indices in [`Self::outputs`] that get the buffers which the variable with this name is set to point to.
    pub fn buffers_of(&self, symbol: &str) -> impl Iterator<Item = usize> {
        let settings = self.settings.iter().filter(move |setting| setting.symbol == symbol);
        settings.flat_map(|setting| &setting.buffers).filter_map(|buffer| buffer.output)
    }
}

/// A value for a device variable, in every object that defines it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Setting {
    /// The variable's mangled or demangled name.
    pub symbol: String,
    /// The value, with zeros where it points to buffers.
    pub bytes: Vec<u8>,
    /// The buffers that it points to. Each process has one of each.
    pub buffers: Vec<Buffer>,
    /// Whether a variable that is no pointer takes the contents of the only buffer.
    pub is_lone_input: bool,
}

/// Memory that a [`Setting`] points to.
#[derive(Serialize, Deserialize)]
pub(crate) struct Buffer {
    /// Where its address goes in the value.
    pub offset: usize,
    pub size: usize,
    /// What it starts with; the rest is zero. This can be large, so it is passed in a file of its own.
    #[serde(skip)]
    pub data: Vec<u8>,
    /// Its index in [`Instrumentation::outputs`], if it is saved at the end.
    pub output: Option<usize>,
}
