//! Loads each code object, or what the tools make of it.

use std::collections::{HashMap, HashSet};
use std::ffi::{CStr, c_char};
use std::fs::{self, File};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::{ThreadPool, ThreadPoolBuilder};
use wavetap_kfd::spawn_thread;
use wavetap_object::{CodeObject, closest_names};
use wavetap_tools::report::NotCovered;
use wavetap_tools::{Counters, Instrumented, Instrumenter, Report};

use super::exchange::Event;
use super::hsa::{Agent, Executable, Failure, LoadedObject, Placement, Reader};
use super::keeper::{self, Contents};
use super::process::{Process, Result, Stream, cannot_write, lock};
use super::queues::Queues;
use super::uncovered::Uncovered;
use super::variables::{Buffers, Variables};
use crate::images::Source;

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
    /// The objects that hold the probes' variables. Each is loaded once for a GPU, as an executable of its own.
    shared: HashMap<(Agent, Arc<[u8]>), u64>,
    /// What waits for its executable to reach the GPU.
    pending: Vec<Pending>,
    /// The variables of `--set`, which must be set again if constructors run.
    settable: HashMap<Executable, Vec<(Agent, Variables)>>,
    /// What was loaded in place of the program's objects. The runtime and debuggers read it until it is unloaded.
    substitutes: Vec<(Executable, Reader, Arc<[u8]>)>,
    buffers: Buffers,
}

struct Pending {
    destination: Destination,
    variables: Variables,
    counters: Option<(std::ops::Range<u64>, Arc<[u8]>)>,
}

/// What stands in for an object of the program.
struct Substitute {
    bytes: Arc<[u8]>,
    /// The object before probes were merged in, if the user's own rewriter has changed it.
    passed: Option<Vec<u8>>,
}

impl Loader {
    /// Loads the object behind `reader`. If the tools fail, they say so and it is loaded as it is.
    ///
    /// # Safety
    ///
    /// `options` must be null or a C string.
    pub unsafe fn load(
        &mut self,
        process: &Process,
        destination: Destination,
        reader: Reader,
        options: *const c_char,
    ) -> std::result::Result<LoadedObject, Failure> {
        // SAFETY: the caller vouches for the options.
        let load = |reader| unsafe { process.runtime.load(destination, reader, options) };
        // SAFETY: as above.
        let may_be_replaced = may_be_replaced(if options.is_null() { c"" } else { unsafe { CStr::from_ptr(options) } });
        if may_be_replaced && !process.orders.is_empty() {
            process.check::<()>(Err("the tools cannot see code that the loader's option -substitute replaces".into()));
        }
        let source = Source::of(reader).filter(|_| !may_be_replaced);
        // What is no code object is for the runtime to refuse. If it does not, `Queues` names the kernels that run.
        let loaded = match source.as_ref().and_then(|source| CodeObject::parse(source.bytes()).ok()) {
            Some(original) => self.load_object(process, destination, &original, reader, &load),
            None => load(reader),
        };
        loaded.map(|placement| placement.handle)
    }

    fn load_object(
        &mut self,
        process: &Process,
        destination: Destination,
        original: &CodeObject,
        reader: Reader,
        load: &dyn Fn(Reader) -> std::result::Result<Placement, Failure>,
    ) -> std::result::Result<Placement, Failure> {
        let number = OBJECTS.fetch_add(1, Ordering::Relaxed);
        process.check(save(process, &format!("{number}"), original.bytes()));
        let substitute = process.check(self.substitute(process, destination, original)).flatten();
        let with_reader = |substitute: Substitute| {
            let name = format!("{number}.rewritten");
            Some((process.check(self.reader(process, destination.0, &name, &substitute.bytes))?, substitute))
        };
        let (reader, substitute) = substitute.and_then(with_reader).map_or((reader, None), |it| (it.0, Some(it.1)));
        let placement = load(reader)?;
        process.check(self.adopt(process, destination, &placement, original, substitute.as_ref()));
        Ok(placement)
    }

    fn substitute(
        &mut self,
        process: &Process,
        destination: Destination,
        original: &CodeObject,
    ) -> Result<Option<Substitute>> {
        let plan = &process.orders.plan;
        if plan.is_empty() {
            return Ok(None);
        }
        let names = kernel_names(original)?;
        let chosen = match &process.orders.kernel {
            Some(name) => closest_names(name, names),
            None => names.into_iter().filter(|name| name != RACY_KERNEL).collect(),
        };
        if chosen.is_empty() {
            return Ok(None);
        }
        let mut instrumenter = self.instrumenter.take().map_or_else(|| Instrumenter::new(plan.clone()), Ok)?;
        let substitute = self.rewrite(process, destination, &mut instrumenter, original, &HashSet::from_iter(chosen));
        self.instrumenter = Some(instrumenter);
        substitute
    }

    fn rewrite(
        &mut self,
        process: &Process,
        destination: Destination,
        instrumenter: &mut Instrumenter,
        original: &CodeObject,
        chosen: &HashSet<String>,
    ) -> Result<Option<Substitute>> {
        let passed = instrumenter.run_external_rewriter(original)?;
        let object = passed.as_deref().map_or_else(|| Ok(original.clone()), CodeObject::parse)?;
        let mut coverage = Report::default();
        coverage.tools.clone_from(&process.orders.plan.tools);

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
        let has_probes = !process.orders.plan.probes.is_empty();
        if let Some(misfit) = done.refusals.iter().find(|refusal| has_probes && !refusal.reason.is_unsupported()) {
            process.check::<()>(Err(format!("cannot instrument {misfit}").into()));
        }
        coverage.not_covered.extend(done.refusals.iter().map(|it| NotCovered::new(&it.kernel, &it.reason)));
        process.journal.add(&Event::Chosen { matches: done.matches, coverage })?;
        if let Some(provider) = &done.provider {
            self.link(process, destination, provider)?;
        }
        if let Some(name) = &process.orders.sites {
            let sites = self.sites.take().map_or_else(|| process.open(name), Ok)?;
            self.sites.insert(sites).append(&done.sites)?;
        }
        let bytes = done.bytes.as_deref().or(passed.as_deref()).map(Arc::from);
        Ok(bytes.map(|bytes| Substitute { bytes, passed }))
    }

    /// The threads of rayon's global pool would take the program's signals, and be missing in a forked child.
    fn workers(&mut self) -> Result<&ThreadPool> {
        let spawn = |thread: rayon::ThreadBuilder| spawn_thread("wavetap rewriter", || thread.run()).map(drop);
        let workers = self.workers.take().map_or_else(|| ThreadPoolBuilder::new().spawn_handler(spawn).build(), Ok)?;
        Ok(self.workers.insert(workers))
    }

    /// Loads an object for all executables of a GPU to use, unless it is loaded, and returns its bias.
    fn share(&mut self, process: &Process, agent: Agent, bytes: &[u8]) -> Result<u64> {
        let key = (agent, Arc::from(bytes));
        if let Some(&bias) = self.shared.get(&key) {
            return Ok(bias);
        }
        let (runtime, number) = (&process.runtime, OBJECTS.fetch_add(1, Ordering::Relaxed));
        let destination = (runtime.create_executable()?, agent);
        let reader = self.reader(process, destination.0, &format!("{number}.probe"), &key.1)?;
        // SAFETY: the options may be null.
        let placement = unsafe { runtime.load(destination, reader, ptr::null()) }?;
        runtime.freeze(destination.0)?;
        self.shared.insert(key, placement.bias);
        self.adopt(process, destination, &placement, &CodeObject::parse(bytes)?, None)?;
        self.frozen(process, destination.0);
        Ok(placement.bias)
    }

    /// Makes the callees of a provider known in an executable.
    fn link(&mut self, process: &Process, destination: Destination, provider: &[u8]) -> Result<()> {
        let bias = self.share(process, destination.1, provider)?;
        let symbols = CodeObject::parse(provider)?.dynamic_symbols()?;
        for alias in symbols.iter().filter(|symbol| symbol.is_defined() && symbol.name.starts_with(".wavetap.")) {
            process.runtime.define(destination, &alias.name, bias.wrapping_add(alias.value))?;
        }
        Ok(())
    }

    /// A reader for an object of the tools. If that is saved, it is read from its file, so that its URI outlasts the run.
    fn reader(&mut self, process: &Process, executable: Executable, name: &str, bytes: &Arc<[u8]>) -> Result<Reader> {
        let reader = match save(process, name, bytes)? {
            Some(file) => process.runtime.read_file(&file)?,
            // SAFETY: `substitutes` keeps the bytes until the executable and the reader are destroyed.
            None => unsafe { process.runtime.read_memory(bytes) }?,
        };
        self.substitutes.push((executable, reader, bytes.clone()));
        Ok(reader)
    }

    /// Takes note of the kernels, variables and counters of an object that has been placed.
    fn adopt(
        &mut self,
        process: &Process,
        destination: Destination,
        placement: &Placement,
        original: &CodeObject,
        substitute: Option<&Substitute>,
    ) -> Result<()> {
        let parse_or_original = |bytes: Option<_>| bytes.map_or_else(|| Ok(original.clone()), CodeObject::parse);
        let loaded = parse_or_original(substitute.map(|it| &*it.bytes))?;
        let counters = Counters::find(&loaded)?;
        if Queues::are_watched(process) {
            process.queues.learn(
                destination.0,
                process.runtime.gpu_number(destination.1),
                placement,
                &loaded,
                original,
                counters.as_ref(),
            )?;
        }
        // The copies of a merged probe's variables go unused.
        let own = parse_or_original(substitute.and_then(|it| it.passed.as_deref()))?;
        let variables = Variables::find(process, &own, placement.bias)?;
        if let Some(counters) = &counters {
            let mut coverage = counters.coverage();
            if !Uncovered::is_wanted(process) {
                // Nothing will notice which kernels run, so name all that could.
                let (covered, refused) = (counters.covered_kernels(), coverage.not_covered.iter());
                let known: HashSet<_> = refused.map(|kernel| kernel.kernel.clone()).collect();
                let others =
                    kernel_names(&loaded)?.into_iter().filter(|it| !covered.contains(&**it) && !known.contains(it));
                coverage.not_covered.extend(others.map(|name| NotCovered::new(name, NotCovered::NOT_INSTRUMENTED)));
            }
            process.journal.add(&Event::Coverage(coverage))?;
        }
        let counters = counters.map(|counters| {
            let [start, end] =
                [counters.addresses().start, counters.addresses().end].map(|it| placement.bias.wrapping_add(it));
            (start..end, substitute.map_or_else(|| original.bytes().into(), |it| it.bytes.clone()))
        });
        self.pending.push(Pending { destination, variables, counters });
        Ok(())
    }

    /// The objects of an executable have reached the GPU.
    pub fn frozen(&mut self, process: &Process, executable: Executable) {
        for Pending { destination, variables, counters } in
            self.pending.extract_if(.., |it| it.destination.0 == executable)
        {
            process.check(variables.start(process, destination, &mut self.buffers));
            if let Some((addresses, object)) = counters {
                lock(&process.watched).add(Some(executable), addresses, Contents::Counters(object));
                process.check(keeper::start());
            }
            if !process.orders.settings.is_empty() {
                self.settable.entry(executable).or_default().push((destination.1, variables));
            }
        }
    }

    /// The constructors of an executable have run, and may have overwritten what the user has set.
    pub fn constructed(&mut self, process: &Process, executable: Executable) {
        for (agent, variables) in self.settable.get(&executable).into_iter().flatten() {
            process.check(variables.set(process, *agent, &mut self.buffers));
        }
    }

    pub fn destroyed(&mut self, process: &Process, executable: Executable) {
        self.pending.retain(|pending| pending.destination.0 != executable);
        self.settable.remove(&executable);
        for (_, reader, _bytes) in self.substitutes.extract_if(.., |it| it.0 == executable) {
            // SAFETY: the reader is the tools' own, and nothing that was loaded from it is left.
            unsafe { (process.runtime.reader_destroy)(reader) };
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

/// Keeps an object if that was asked for, and returns its file.
fn save(process: &Process, name: &str, bytes: &[u8]) -> Result<Option<File>> {
    let Some(directory) = &process.orders.save_objects else { return Ok(None) };
    let directory = process.path(directory)?;
    let path = directory.join(format!("{}-{name}.hsaco", process.pid));
    fs::create_dir_all(&directory).map_err(|error| cannot_write(&path, error))?;
    process.orders.inputs.check(&path)?;
    wavetap_output::save_from_program(&path, bytes)?;
    path.is_file().then(|| File::open(&path)).transpose().map_err(|error| cannot_write(&path, error))
}
