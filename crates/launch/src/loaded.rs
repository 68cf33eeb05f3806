//! A kernel whose code is on an emulated GPU of its own.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use wavetap_object::elf::SegmentKind;
use wavetap_runtime::Options;
use wavetap_runtime::checking::Checking;
use wavetap_runtime::job::{Job, Request};
use wavetap_runtime::modules::{Code, Module};
use wavetap_tools::{Counters, Instrumenter, Report, Tally};

use crate::buffers::read;
use crate::client::Client;
use crate::constructors;
use crate::error::Error;
use crate::execute::execute;
use crate::gpu::Gpu;
use crate::interface::Interface;

/// With more bytes of device variables than this, loading the code again is cheaper than keeping a copy of them.
const MAX_RESTORED_BYTES: u64 = 1 << 20;

/// A kernel that is loaded, with its tools in it. Launching it again saves the loading, and reuses its compiled code.
pub struct LoadedKernel {
    pub(crate) gpu: Gpu,
    pub(crate) interface: Interface,
    pub(crate) checking: Checking,
    pub(crate) instrumented: Instrumented,
    pub(crate) counters: Option<Counters>,
    name: String,
    /// Where the object that holds the kernel is loaded.
    base: u64,
    /// The writable segments as their constructors left them. `None` if they are too large to keep.
    initial_data: Option<Vec<Segment>>,
}

struct Segment {
    address: u64,
    bytes: Vec<u8>,
}

impl LoadedKernel {
    /// Instruments and loads the code of a job, and runs the constructors of its variables within the time limit of
    /// `options`. Of the job's request, only the kernel's name and the stack matter here.
    pub fn load(job: &Job, options: Options, client: &dyn Client) -> Result<Self, Error> {
        let deadline = deadline_after(options.timeout);
        let instrumented = instrument(job)?;
        let object = instrumented.code.object();
        let counters = Counters::find(object)?;

        let mut emulator_options = options.for_emulator();
        // A wave that waits for room in the trace's channel waits for the host, which is no deadlock.
        emulator_options.detect_deadlocks &= job.trace_buffer.is_none();
        let mut gpu = Gpu::new(job.gpu_for(object.required_target()), emulator_options, deadline)?;
        let mut load = |code| load_and_construct(&mut gpu, code, job.request.stack, client);
        for (index, library) in job.libraries.iter().enumerate() {
            load(library).map_err(|error| error.in_library(index))?;
        }
        instrumented.provider.as_ref().map(&mut load).transpose()?;
        let base = load(&instrumented.code)?;

        let name = job.request.kernel.clone();
        let interface = Interface::of(&object.kernel(&name)?, base, &gpu.modules)?;
        let (checking, initial_data) = (Checking::for_launch(options, job.selection.clone()), writable_data(&gpu)?);
        Ok(Self { gpu, interface, checking, instrumented, counters, name, base, initial_data })
    }

    /// Remarks for the user about instrumenting, such as a kernel that the tools had to leave as it was.
    pub fn notes(&self) -> &[String] {
        &self.instrumented.notes
    }

    /// The error for an argument that the caller could not make. It shows what the kernel takes.
    pub fn refuse_argument(&self, problem: String) -> Error {
        self.interface.refuse(problem)
    }

    /// Makes the kernel as it was when it was loaded, if that can be done.
    pub(crate) fn restored(mut self) -> Option<Self> {
        self.gpu.buffers.end_dispatch();
        let memory = self.gpu.device.memory();
        self.initial_data.as_ref()?.iter().try_for_each(|it| memory.write(it.address, &it.bytes)).ok()?;
        Some(self)
    }

    /// What the tools have counted so far, if the code has any.
    pub(crate) fn read_report(&self) -> Result<Option<Report>, Error> {
        let Some(counters) = &self.counters else { return Ok(None) };
        let own = counters.addresses();
        let addresses = self.base.wrapping_add(own.start)..self.base.wrapping_add(own.end);
        let values = read(self.gpu.device.memory(), &addresses)?;
        Ok(Some(counters.report_of_launch(self.instrumented.code.object(), &values, &self.name)?))
    }
}

pub(crate) fn deadline_after(timeout: Option<Duration>) -> Option<Instant> {
    timeout.and_then(|timeout| Instant::now().checked_add(timeout))
}

/// Loads a code object, and runs the constructors of its variables with `stack` bytes of dynamic stack. Returns its
/// base.
fn load_and_construct(gpu: &mut Gpu, code: &Code, stack: u32, client: &dyn Client) -> Result<u64, Error> {
    let base = gpu.load(code)?;
    for kernel in constructors::kernels(code.object())? {
        // HIP launches these with one work-item.
        let mut request = Request::new(kernel.name.clone(), [1; 3], [1; 3], Vec::new());
        request.stack = stack;
        let dispatch = gpu.prepare(&Interface::of(&kernel, base, &gpu.modules)?, &request)?;
        if let (_, Some(mut finding)) = execute(gpu, &dispatch, gpu.device.default_checks(), client)? {
            finding.notes.push(format!("this kernel runs the constructors of the variables in {}", code.uri()));
            return Err(Error::Constructor(Box::new(finding)));
        }
        gpu.buffers.end_dispatch();
    }
    Ok(base)
}

fn writable_data(gpu: &Gpu) -> Result<Option<Vec<Segment>>, Error> {
    let mut ranges: Vec<Range<u64>> = Vec::new();
    for Module { base, code } in gpu.modules.iter() {
        let writable = code.object().segments().iter().filter(|it| it.kind == SegmentKind::LOAD && it.is_writable());
        ranges.extend(writable.filter(|it| it.memory_size > 0).map(|it| {
            let start = base + it.address;
            start..start + it.memory_size
        }));
    }
    let is_small = ranges.iter().map(|range| range.end - range.start).sum::<u64>() <= MAX_RESTORED_BYTES;
    let copy = |range: &Range<u64>| Ok(Segment { address: range.start, bytes: read(gpu.device.memory(), range)? });
    is_small.then(|| ranges.iter().map(copy).collect()).transpose()
}

/// A job's code, with its tools and probes in it.
pub(crate) struct Instrumented {
    code: Code,
    /// The object that defines the external probes, which must be loaded first.
    provider: Option<Code>,
    notes: Vec<String>,
    pub(crate) sites: Vec<u8>,
}

fn instrument(job: &Job) -> Result<Instrumented, Error> {
    let plan = &job.instrumentation;
    if plan.is_empty() {
        return Ok(Instrumented { code: job.code.clone(), provider: None, notes: Vec::new(), sites: Vec::new() });
    }
    let (mut instrumenter, mut tally) = (Instrumenter::new(plan.clone())?, Tally::default());
    let mut result = instrumenter.apply(job.code.object(), |name| name == job.request.kernel)?;
    tally.add(&mut result);
    let notes = tally.check(&plan.probes, false)?;
    let parse = |bytes: Vec<u8>| Code::new(job.code.uri(), Arc::new(bytes));
    Ok(Instrumented {
        code: result.bytes.map_or_else(|| Ok(job.code.clone()), parse)?,
        provider: result.provider.map(parse).transpose()?,
        notes,
        sites: result.sites,
    })
}
