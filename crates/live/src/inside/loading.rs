//! Rewrites each code object as the program loads it, and loads the result in its place.

use std::collections::{HashMap, HashSet};
use std::ffi::{CStr, c_char};
use std::fs::{self, File};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::{ThreadPool, ThreadPoolBuilder};
use wavetap_object::{CodeObject, closest_names};
use wavetap_runtime::spawn_thread;
use wavetap_tools::report::NotCovered;
use wavetap_tools::{Counters, Instrumented, Instrumenter, Report};

use super::dispatches::Dispatches;
use super::ending;
use super::images::{Image, Source};
use super::lock;
use super::process::{ProcessState, Result, Stream, cannot_write};
use super::snapshots::{Contents, Owner};
use super::uncovered::UncoveredKernels;
use super::variables::{Buffers, Variables};
use crate::protocol::Event;
use crate::rocr::{Agent, Executable, HsaError, LoadedObject, Placement, Reader};

/// One wave of this kernel of HIP's fills in the heap while others still clear it, with no barrier. Slowed down, it can
/// leave a heap whose every `malloc` fails.
pub(super) const RACY_KERNEL: &str = "__amd_rocclr_initHeap";

/// An executable, and the GPU that an object is loaded for.
type Destination = (Executable, Agent);

#[derive(Default)]
pub(super) struct Loader {
    instrumenter: Option<Instrumenter>,
    workers: Option<ThreadPool>,
    sites: Option<Stream>,
    /// The load biases of the objects that hold the probes' variables. Each is loaded once for a GPU, as an executable
    /// of its own.
    shared: HashMap<(Agent, Vec<u8>), u64>,
    /// The objects whose executable has not been frozen yet. Their variables reach the GPU only then.
    pending: Vec<Pending>,
    /// The variables of `--set`, which must be set again if constructors run.
    settable: HashMap<Executable, Vec<(Agent, Variables)>>,
    /// The readers of files under `--save-objects`. The runtime refers to their mappings until the object is unloaded.
    file_readers: Vec<(Executable, Reader)>,
    buffers: Buffers,
}

struct Pending {
    destination: Destination,
    variables: Variables,
    counters: Option<(std::ops::Range<u64>, Arc<Image>)>,
}

/// What is loaded in the place of an object of the program.
struct Rewritten {
    bytes: Vec<u8>,
    /// The object before probes were merged in, if the user's own rewriter has changed it.
    before_probes: Option<Vec<u8>>,
}

impl Loader {
    /// Loads the object behind `reader`. If the tools fail, they say so and it is loaded as it is.
    ///
    /// # Safety
    ///
    /// `options` must be null or a C string.
    pub unsafe fn load(
        &mut self,
        process: &ProcessState,
        destination: Destination,
        reader: Reader,
        options: *const c_char,
    ) -> std::result::Result<LoadedObject, HsaError> {
        // SAFETY: the caller vouches for the options.
        let load = |reader| unsafe { process.runtime.core.load(destination, reader, options) };
        // SAFETY: the caller vouches for the options.
        let may_be_replaced = may_be_replaced(if options.is_null() { c"" } else { unsafe { CStr::from_ptr(options) } });
        if may_be_replaced && process.options.is_requested {
            process.fail("the tools cannot see code that the loader's option -substitute replaces");
        }
        let source = Source::of(reader).filter(|_| !may_be_replaced);
        // Bytes that are no code object are for the runtime to refuse. If it loads them, `Dispatches` reports the
        // kernels that run from them as not covered.
        let loaded = match source.as_ref().and_then(|source| CodeObject::parse(source.bytes()).ok()) {
            Some(original) => self.load_object(process, destination, &original, reader, &load),
            None => load(reader),
        };
        source.inspect(Source::release_pages);
        loaded.map(|placement| placement.handle)
    }

    fn load_object(
        &mut self,
        process: &ProcessState,
        destination: Destination,
        original: &CodeObject,
        reader: Reader,
        load: &dyn Fn(Reader) -> std::result::Result<Placement, HsaError>,
    ) -> std::result::Result<Placement, HsaError> {
        let number = OBJECTS.fetch_add(1, Ordering::Relaxed);
        process.check(save(process, &format!("{number}"), original.bytes()));
        let rewritten = process.check(self.rewrite_chosen(process, destination, original)).flatten();
        let name = format!("{number}.rewritten");
        let saved = rewritten.and_then(|it| Some((process.check(save(process, &name, &it.bytes))?, it)));
        let (placement, rewritten) = match saved {
            Some((file, it)) => (self.load_own(process, destination.0, file, &it.bytes, load)?, Some(it)),
            None => (load(reader)?, None),
        };
        process.check(self.register(process, destination, &placement, original, rewritten.as_ref()));
        Ok(placement)
    }

    /// `None` if the object stays as it is.
    fn rewrite_chosen(
        &mut self,
        process: &ProcessState,
        destination: Destination,
        original: &CodeObject,
    ) -> Result<Option<Rewritten>> {
        let plan = &process.options.plan;
        if plan.is_empty() {
            return Ok(None);
        }
        let names = kernel_names(original)?;
        let chosen = match &process.options.kernel {
            Some(name) => closest_names(name, names),
            None => names.into_iter().filter(|name| name != RACY_KERNEL).collect(),
        };
        if chosen.is_empty() {
            return Ok(None);
        }
        let mut instrumenter = self.instrumenter.take().map_or_else(|| Instrumenter::new(plan.clone()), Ok)?;
        let rewritten = self.rewrite(process, destination, &mut instrumenter, original, &HashSet::from_iter(chosen));
        self.instrumenter = Some(instrumenter);
        rewritten
    }

    fn rewrite(
        &mut self,
        process: &ProcessState,
        destination: Destination,
        instrumenter: &mut Instrumenter,
        original: &CodeObject,
        chosen: &HashSet<String>,
    ) -> Result<Option<Rewritten>> {
        let before_probes = instrumenter.run_external_rewriter(original)?;
        let object = before_probes.as_deref().map_or_else(|| Ok(original.clone()), CodeObject::parse)?;
        let mut coverage = Report::default();
        coverage.tools.clone_from(&process.options.plan.tools);

        let done = match self.workers()?.install(|| instrumenter.obstacle(&object))? {
            Some(reason) => {
                coverage.not_covered.extend(chosen.iter().map(|kernel| NotCovered::new(kernel, &reason)));
                Instrumented::default()
            }
            None => {
                let mut loaded = Vec::new();
                for probe in instrumenter.merged_objects(&object)? {
                    loaded.push((self.share(process, destination.1, &probe)?, probe));
                }
                let rewrite = || instrumenter.rewrite_sharing(&object, |name| chosen.contains(name), &loaded);
                self.workers()?.install(rewrite)?
            }
        };
        // A probe that does not fit is the user's mistake. Code that wavetap cannot handle is only not covered.
        let has_probes = !process.options.plan.probes.is_empty();
        if let Some(misfit) = done.refusals.iter().find(|refusal| has_probes && !refusal.reason.is_unsupported()) {
            process.fail(format!("cannot instrument {misfit}"));
        }
        coverage.not_covered.extend(done.refusals.iter().map(|it| NotCovered::new(&it.kernel, &it.reason)));
        process.journal.add(&Event::Chosen { matches: done.matches, coverage })?;
        if let Some(provider) = &done.provider {
            self.link(process, destination, provider)?;
        }
        if let Some(name) = &process.options.sites {
            let sites = self.sites.take().map_or_else(|| process.open(name), Ok)?;
            self.sites.insert(sites).append(&done.sites)?;
        }
        let bytes = done.bytes.or_else(|| before_probes.clone());
        Ok(bytes.map(|bytes| Rewritten { bytes, before_probes }))
    }

    /// A thread pool for the rewriter. The threads of rayon's global pool would take the program's signals, and be
    /// missing in a forked child.
    fn workers(&mut self) -> Result<&ThreadPool> {
        let spawn = |thread: rayon::ThreadBuilder| spawn_thread("wavetap rewriter", || thread.run()).map(drop);
        let workers = self.workers.take().map_or_else(|| ThreadPoolBuilder::new().spawn_handler(spawn).build(), Ok)?;
        Ok(self.workers.insert(workers))
    }

    /// Loads an object for all executables of a GPU to use, unless it is loaded, and returns its bias.
    fn share(&mut self, process: &ProcessState, agent: Agent, bytes: &[u8]) -> Result<u64> {
        let key = (agent, bytes.to_vec());
        if let Some(&bias) = self.shared.get(&key) {
            return Ok(bias);
        }
        let (runtime, number) = (&process.runtime, OBJECTS.fetch_add(1, Ordering::Relaxed));
        let destination = (runtime.core.create_executable()?, agent);
        let file = save(process, &format!("{number}.probe"), bytes)?;
        // SAFETY: the options may be null.
        let load = |reader| unsafe { runtime.core.load(destination, reader, ptr::null()) };
        let placement = self.load_own(process, destination.0, file, bytes, &load)?;
        runtime.core.freeze(destination.0)?;
        self.shared.insert(key, placement.bias);
        self.register(process, destination, &placement, &CodeObject::parse(bytes)?, None)?;
        self.frozen(process, destination.0);
        Ok(placement.bias)
    }

    /// Loads the object that defines the external probes, and defines their symbols in an executable.
    fn link(&mut self, process: &ProcessState, destination: Destination, provider: &[u8]) -> Result<()> {
        let bias = self.share(process, destination.1, provider)?;
        let symbols = CodeObject::parse(provider)?.dynamic_symbols()?;
        for alias in symbols.iter().filter(|symbol| symbol.is_defined() && symbol.name.starts_with(".wavetap.")) {
            process.runtime.core.define(destination, &alias.name, bias.wrapping_add(alias.value))?;
        }
        Ok(())
    }

    /// Loads an object that the tools have made. If it has been saved to `file`, it is loaded from there, so that its
    /// URI outlasts the run.
    fn load_own(
        &mut self,
        ProcessState { runtime, .. }: &ProcessState,
        executable: Executable,
        file: Option<File>,
        bytes: &[u8],
        load: &dyn Fn(Reader) -> std::result::Result<Placement, HsaError>,
    ) -> std::result::Result<Placement, HsaError> {
        if let Some(file) = file {
            let reader = runtime.core.read_file(&file)?;
            self.file_readers.push((executable, reader));
            return load(reader);
        }
        // SAFETY: the bytes outlive the reader. They are on the heap, so the hooks of `images` load a copy in their
        // place.
        unsafe {
            let reader = runtime.core.read_memory(bytes)?;
            let placement = load(reader);
            (runtime.core.reader_destroy)(reader);
            placement
        }
    }

    /// Records the kernels, variables and counters of an object that has been loaded.
    fn register(
        &mut self,
        process: &ProcessState,
        destination: Destination,
        placement: &Placement,
        original: &CodeObject,
        rewritten: Option<&Rewritten>,
    ) -> Result<()> {
        let parse_or_original = |bytes: Option<_>| bytes.map_or_else(|| Ok(original.clone()), CodeObject::parse);
        let loaded = parse_or_original(rewritten.map(|it| &*it.bytes))?;
        let counters = Counters::find(&loaded)?;
        if Dispatches::are_intercepted(process) {
            process.dispatches.add_kernels(
                destination.0,
                process.runtime.core.gpu_number(destination.1),
                placement,
                &loaded,
                original,
                counters.as_ref(),
            )?;
        }
        // A merged probe uses the variables of its shared object, so their copies in this one must not be found.
        let own = parse_or_original(rewritten.and_then(|it| it.before_probes.as_deref()))?;
        let variables = Variables::find(process, &own, placement.bias)?;
        if let Some(counters) = &counters {
            let mut coverage = counters.coverage();
            if !UncoveredKernels::are_counted(process) {
                // Nothing will notice which kernels run, so name all that could.
                let (covered, refused) = (counters.covered_kernels(), coverage.not_covered.iter());
                let known: HashSet<_> = refused.map(|kernel| kernel.kernel.clone()).collect();
                let others =
                    kernel_names(&loaded)?.into_iter().filter(|it| !covered.contains(&**it) && !known.contains(it));
                coverage.not_covered.extend(others.map(|name| NotCovered::new(name, NotCovered::NOT_INSTRUMENTED)));
            }
            process.journal.add(&Event::Coverage(coverage))?;
        }
        let counters = counters.zip(Image::at(placement.bias)).map(|(counters, image)| {
            let addresses = counters.addresses();
            (placement.bias.wrapping_add(addresses.start)..placement.bias.wrapping_add(addresses.end), image)
        });
        self.pending.push(Pending { destination, variables, counters });
        Ok(())
    }

    /// The objects of an executable have reached the GPU.
    pub fn frozen(&mut self, process: &ProcessState, executable: Executable) {
        for Pending { destination, variables, counters } in
            self.pending.extract_if(.., |it| it.destination.0 == executable)
        {
            process.check(variables.start(process, destination, &mut self.buffers));
            if let Some((addresses, image)) = counters {
                lock(&process.watched).add(Owner::Executable(executable), addresses, Contents::Counters(image));
                process.check(ending::protect_results());
            }
            if !process.options.settings.is_empty() {
                self.settable.entry(executable).or_default().push((destination.1, variables));
            }
        }
    }

    /// The constructors of an executable have run, and may have overwritten what the user has set.
    pub fn constructed(&mut self, process: &ProcessState, executable: Executable) {
        for (agent, variables) in self.settable.get(&executable).into_iter().flatten() {
            process.check(variables.set(process, *agent, &mut self.buffers));
        }
    }

    pub fn destroyed(&mut self, process: &ProcessState, executable: Executable) {
        self.pending.retain(|pending| pending.destination.0 != executable);
        self.settable.remove(&executable);
        for (_, reader) in self.file_readers.extract_if(.., |it| it.0 == executable) {
            // SAFETY: the reader is the tools' own, and nothing that was loaded from it is left.
            unsafe { (process.runtime.core.reader_destroy)(reader) };
        }
    }
}

/// Whether ROCr's `-substitute` option may have it load a file of the user's in place of the object that it is given.
fn may_be_replaced(options: &CStr) -> bool {
    let appended = std::env::var("LOADER_OPTIONS_APPEND").unwrap_or_default();
    [&*options.to_string_lossy(), &appended].iter().any(|options| options.contains("-substitute"))
}

/// Numbers the saved objects. It goes on counting if the runtime is started again.
static OBJECTS: AtomicUsize = AtomicUsize::new(0);

fn kernel_names(object: &CodeObject) -> Result<Vec<String>> {
    Ok(object.kernels()?.into_iter().map(|kernel| kernel.name.into_owned()).collect())
}

/// Saves an object if `--save-objects` asks for that, and returns its file.
fn save(process: &ProcessState, name: &str, bytes: &[u8]) -> Result<Option<File>> {
    let Some(directory) = &process.options.save_objects else { return Ok(None) };
    let directory = process.path(directory)?;
    let path = directory.join(format!("{}-{name}.hsaco", process.pid));
    fs::create_dir_all(&directory).map_err(|error| cannot_write(&path, error))?;
    process.options.inputs.check(&path)?;
    wavetap_output::save_from_program(&path, bytes)?;
    path.is_file().then(|| File::open(&path)).transpose().map_err(|error| cannot_write(&path, error))
}
