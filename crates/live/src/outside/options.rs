//! What the user asks of the tools, and its translation for the program's processes.

use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, fs};

use wavetap_output::{Inputs, OutputName};
use wavetap_runtime::job::{Assignment, BufferFiles, Dump, Output};
use wavetap_tools::{Capacity, Instrumenter, Plan};

use super::Error;
use crate::protocol::{Buffer, Instrumentation, Setting, standard_error};

/// What to do to a program. Even with nothing asked for, code that was instrumented beforehand is reported on.
///
/// The name of each output can have the patterns of an [`OutputName`], which each process expands for itself.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ToolOptions {
    /// How to rewrite code objects.
    pub plan: Plan,
    /// Narrows the plan to the kernels of each object that match this name best.
    pub kernel: Option<String>,
    /// Gets the tools' report. Reports are added up over the processes for which the name comes out the same.
    pub report: Option<PathBuf>,
    /// Gets a line for each dispatch.
    pub dispatches: Option<PathBuf>,
    /// Gets a line for each place where a probe is called.
    pub sites: Option<PathBuf>,
    /// Gets the records that probes emit.
    pub trace: Option<PathBuf>,
    /// The size of the channel through which each GPU sends those records.
    pub trace_buffer: Capacity,
    /// The directory that gets each code object.
    pub save_objects: Option<PathBuf>,
    /// Values for device variables.
    pub set: Vec<Assignment>,
    /// Device variables to save at the end.
    pub dump: Vec<Dump>,
    /// The files that no output may replace.
    pub inputs: Inputs,
    /// When to stop waiting for the readers of outputs.
    pub deadline: Option<SystemTime>,
}

/// What one of [`Instrumentation::outputs`] is.
pub(super) enum OutputSource {
    /// A buffer of `--set`. The output has its name and layout, but no bytes yet.
    Buffer(Output),
    Variable(Dump),
}

impl ToolOptions {
    /// Whether nothing is asked for.
    pub fn is_empty(&self) -> bool {
        let files = [&self.report, &self.dispatches, &self.trace, &self.save_objects];
        self.plan.is_empty() && files.iter().all(|file| file.is_none()) && self.set.is_empty() && self.dump.is_empty()
    }

    /// The names of all output files but those of [`ToolOptions::buffers`].
    pub fn outputs(&self) -> impl Iterator<Item = &Path> {
        let named = [&self.report, &self.trace, &self.sites, &self.dispatches];
        named.into_iter().filter_map(Option::as_deref).chain(self.dump.iter().map(Dump::file))
    }

    /// The files of the buffers of [`ToolOptions::set`].
    pub fn buffers(&self) -> impl Iterator<Item = BufferFiles<'_>> {
        self.set.iter().flat_map(Assignment::files)
    }

    /// Checks all that can be checked before the program starts, and reads the files of `--set`.
    pub(super) fn translate(&self) -> Result<(Instrumentation, Vec<OutputSource>), Error> {
        if self.kernel.is_some() && self.plan.is_empty() {
            return Err(Error::KernelWithoutPlan);
        }
        // This reads the probes, so that a mistake in them does not come to light only once the program loads code.
        Instrumenter::new(self.plan.clone())?;
        let name = |path: &Option<PathBuf>| path.as_deref().map(parse_name).transpose();
        let mut instrumentation = Instrumentation {
            is_requested: !self.is_empty(),
            plan: with_absolute_paths(self.plan.clone()).map_err(Error::WorkingDirectory)?,
            kernel: self.kernel.clone(),
            report: name(&self.report)?,
            dispatches: name(&self.dispatches)?,
            sites: name(&self.sites)?,
            trace: name(&self.trace)?,
            trace_buffer: self.trace_buffer,
            save_objects: name(&self.save_objects)?,
            settings: Vec::new(),
            dumps: Vec::new(),
            outputs: Vec::new(),
            inputs: self.inputs.clone(),
            deadline: self.deadline,
            descriptors: Vec::new(),
            working_directory: env::current_dir().unwrap_or_default().into(),
            standard_error: standard_error(),
        };
        if let Some(path) = instrumentation.save_objects.as_ref().and_then(OutputName::fixed) {
            fs::create_dir_all(&path).map_err(|source| Error::CreateDirectory { path, source })?;
        }
        let sources = self.add_variables(&mut instrumentation)?;
        Ok((instrumentation, sources))
    }

    /// Fills in the settings, the dumps and their outputs. Returns what each of those outputs is.
    fn add_variables(&self, instrumentation: &mut Instrumentation) -> Result<Vec<OutputSource>, Error> {
        let Instrumentation { settings, dumps, outputs, .. } = instrumentation;
        let mut sources = Vec::new();
        let mut add_output = |source: OutputSource| {
            outputs.push(parse_name(match &source {
                OutputSource::Buffer(output) => output.path().unwrap_or("-".as_ref()),
                OutputSource::Variable(dump) => dump.file(),
            })?);
            sources.push(source);
            Ok::<_, Error>(sources.len() - 1)
        };
        for assignment in &self.set {
            let (value, mut buffers) = (assignment.value()?, Vec::new());
            for pointee in value.buffers {
                let output = pointee.result.map(|result| add_output(OutputSource::Buffer(result))).transpose()?;
                buffers.push(Buffer {
                    offset: pointee.offset,
                    size: pointee.size as usize,
                    data: pointee.data,
                    output,
                });
            }
            let symbol = assignment.symbol().to_owned();
            settings.push(Setting { symbol, bytes: value.bytes, buffers, is_lone_input: value.is_lone_input });
        }
        for dump in &self.dump {
            dumps.push((dump.symbol().to_owned(), add_output(OutputSource::Variable(dump.clone()))?));
        }
        Ok(sources)
    }
}

fn parse_name(path: &Path) -> Result<OutputName, Error> {
    OutputName::try_from(path).map_err(|problem| Error::OutputName { path: path.to_owned(), problem })
}

/// The program may change its working directory before it loads any code.
fn with_absolute_paths(mut plan: Plan) -> std::io::Result<Plan> {
    // A rewriter that is no file is a shell command.
    if let Some(rewriter) = plan.rewriter.as_mut().filter(|rewriter| Path::new(rewriter).is_file()) {
        *rewriter = std::path::absolute(&*rewriter)?.into();
    }
    for file in plan.probes.iter_mut().filter_map(|probe| probe.file.as_mut()).filter(|file| file.exists()) {
        *file = std::path::absolute(&*file)?;
    }
    Ok(plan)
}
