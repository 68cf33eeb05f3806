//! What it takes to start one kernel, again and again.

use std::fmt;
use std::sync::Arc;

use wavetap_launch::Launch;
use wavetap_runtime::Options;
use wavetap_runtime::job::{Job, Output};
use wavetap_runtime::modules::Module;

use super::Emulator;
use crate::Result;
use crate::target::{Object, Target};

pub(super) type Save = dyn Fn(&[Output]) -> Result<(), String> + Send + Sync;

/// One kernel with its arguments, to be debugged on the emulator. Each run starts afresh, and reads its input files.
#[derive(Clone)]
pub struct KernelRun {
    job: Job,
    options: Options,
    /// The code objects, at the addresses that they have in every run.
    objects: Vec<Object>,
    save: Arc<Save>,
}

impl KernelRun {
    /// Fails if the kernel cannot start. Each time that it has finished, `save` gets its outputs, and writes those that
    /// are meant for files or says why it cannot. The debugger prints the others.
    pub fn new(
        job: Job,
        options: Options,
        save: impl Fn(&[Output]) -> Result<(), String> + Send + Sync + 'static,
    ) -> Result<Self, wavetap_launch::Error> {
        let launch = Launch::prepare(&job, options, &())?;
        launch.device().start(launch.dispatch())?;
        let object = |Module { base, code }| Object {
            uri: code.uri().to_owned(),
            base,
            bytes: Ok(code.object().bytes().into()),
        };
        let objects = launch.modules().iter().map(object).collect();
        Ok(Self { job, options, objects, save: Arc::new(save) })
    }

    /// The code objects, in which breakpoints can be set before the first run.
    pub(crate) fn objects(&self) -> Vec<Object> {
        self.objects.clone()
    }

    pub(crate) fn start(&self) -> Result<Box<dyn Target>> {
        let launch = Launch::prepare(&self.job, self.options, &())?;
        Ok(Box::new(Emulator::new(launch, self.objects(), self.save.clone())?))
    }
}

impl fmt::Debug for KernelRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KernelRun").field("job", &self.job).finish_non_exhaustive()
    }
}
