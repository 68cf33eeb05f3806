//! What it takes to start one kernel, again and again.

use std::fmt;
use std::sync::Arc;

use wavetap_emu::Options;
use wavetap_launch::{Assignment, Dump, Output, Request, Session};
use wavetap_object::{CodeObject, Uri};

use super::Emulator;
use crate::Result;
use crate::target::{Object, Target};

pub(super) type Save = dyn Fn(&[Output]) -> Result<(), String> + Send + Sync;

/// One kernel with its arguments, to be debugged on the emulator. Each run starts afresh, and reads its input files.
#[derive(Clone)]
#[non_exhaustive]
pub struct KernelRun {
    /// The kind of GPU.
    pub gpu: wavetap_isa::Target,
    /// The code objects, in the order in which they are loaded.
    pub code: Vec<(Uri, Arc<[u8]>)>,
    /// The kernel, its grid and its arguments.
    pub request: Request,
    /// How the emulator runs it.
    pub options: Options,
    /// The device variables to set at the start.
    pub set: Vec<Assignment>,
    /// The device variables to add to the outputs.
    pub dump: Vec<Dump>,
    save: Arc<Save>,
}

/// A kernel that is ready to start.
pub(super) struct Prepared {
    pub(super) session: Session<'static>,
    pub(super) dispatch: wavetap_emu::Dispatch,
    pub(super) objects: Vec<Object>,
}

impl KernelRun {
    /// A run with no code yet. When the kernel has finished, `save` gets its outputs, and writes those that are meant
    /// for files or says why it cannot. The debugger prints the others.
    pub fn new(
        gpu: wavetap_isa::Target,
        request: Request,
        save: impl Fn(&[Output]) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        let (code, options, set, dump) = Default::default();
        Self { gpu, code, request, options, set, dump, save: Arc::new(save) }
    }

    /// Checks that the kernel can start.
    pub fn check(&self) -> Result<(), wavetap_launch::Error> {
        let Prepared { session, dispatch, .. } = self.prepare()?;
        session.device().start(&dispatch)?;
        Ok(())
    }

    /// The code objects, at the addresses that they have in every run. If they cannot be loaded there are none,
    /// and [`Self::start`] says why.
    pub(crate) fn objects(&self) -> Vec<Object> {
        let parsed = self.parse().unwrap_or_default();
        self.load(&parsed).map_or(Vec::new(), |(_, objects)| objects)
    }

    pub(crate) fn start(&self) -> Result<Box<dyn Target>> {
        Ok(Box::new(Emulator::new(self.prepare()?, self.save.clone())?))
    }

    fn parse(&self) -> Result<Vec<CodeObject<'_>>, wavetap_object::Error> {
        self.code.iter().map(|(_, bytes)| CodeObject::parse(bytes)).collect()
    }

    fn load<'a>(&self, parsed: &'a [CodeObject<'a>]) -> Result<(Session<'a>, Vec<Object>), wavetap_launch::Error> {
        let (mut session, mut objects) = (Session::new(self.gpu, self.options)?, Vec::new());
        for (object, (uri, bytes)) in parsed.iter().zip(&self.code) {
            let base = session.load_with(object, self.request.stack, &())?.base;
            objects.push(Object { uri: uri.to_string(), base, bytes: Ok(bytes.clone()) });
        }
        Ok((session, objects))
    }

    fn prepare(&self) -> Result<Prepared, wavetap_launch::Error> {
        let parsed = self.parse()?;
        let (mut session, objects) = self.load(&parsed)?;
        let dispatch = session.prepare(&self.request)?;
        self.set.iter().try_for_each(|assignment| session.set(assignment))?;
        self.dump.iter().try_for_each(|dump| session.dump(dump))?;
        Ok(Prepared { session: session.forget_objects(), dispatch, objects })
    }
}

impl fmt::Debug for KernelRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KernelRun").field("gpu", &self.gpu).field("request", &self.request).finish_non_exhaustive()
    }
}
