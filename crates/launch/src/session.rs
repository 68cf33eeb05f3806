//! An emulated GPU with code objects on it.

use std::ops::Range;
use std::sync::Arc;

use wavetap_emu::{
    Device, Dispatch, Executable, Host, Loaded, Memory, Options, Outcome, PRIVATE_APERTURE, Protection,
    SHARED_APERTURE, Stats, predates_alu_waits,
};
use wavetap_isa::Target;
use wavetap_object::elf::SymbolKind;
use wavetap_object::{CodeObject, Field, Kernel, OsAbi, demangle};

use crate::argument::{Contents, Kind};
use crate::buffers::{Buffers, measure};
use crate::kernarg::{self, counted};
use crate::report::Reporter;
use crate::{Argument, Assignment, Dump, Error, Output, constructors};

/// Code reaches a `__managed__` variable through a pointer of its name, which the runtime sets. The symbol with this
/// ending holds the initial value, and here serves as the variable.
const MANAGED: &str = ".managed";

/// One launch of a kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The kernel's name as the metadata has it.
    pub kernel: String,
    /// The number of workgroups in each dimension.
    pub grid: [u32; 3],
    /// The number of work-items of a workgroup in each dimension.
    pub block: [u32; 3],
    /// One for each explicit argument of the kernel.
    pub arguments: Vec<Argument>,
    /// The bytes of dynamic LDS.
    pub lds: u32,
    /// The bytes of scratch that each lane gets on top, if the kernel has a dynamic stack.
    pub stack: u32,
}

impl Request {
    /// The default for [`Self::stack`], which is HIP's.
    pub const DEFAULT_STACK: u32 = 1024;

    /// A launch with no dynamic LDS and the default stack.
    pub fn new(kernel: impl Into<String>, grid: [u32; 3], block: [u32; 3], arguments: Vec<Argument>) -> Self {
        Self { kernel: kernel.into(), grid, block, arguments, lds: 0, stack: Self::DEFAULT_STACK }
    }
}

/// An emulated GPU, the code objects of one executable on it, and the buffers of its launches.
pub struct Session<'a> {
    pub(crate) device: Device,
    executable: Executable,
    pub(crate) objects: Vec<(&'a CodeObject<'a>, Loaded)>,
    pub(crate) buffers: Buffers,
    /// Whether the kernel that was prepared last has a dynamic stack.
    pub(crate) dynamic_stack: bool,
}

impl<'a> Session<'a> {
    /// A GPU for code of this target, with nothing loaded.
    pub fn new(target: Target, options: Options) -> Result<Self, Error> {
        let memory = Arc::new(Memory::new());
        let device = Device::new(target.with_defaults(), memory.clone(), options)?;
        Ok(Self {
            device,
            executable: Executable::new(memory.clone()),
            objects: Vec::new(),
            buffers: Buffers::new(memory),
            dynamic_stack: false,
        })
    }

    /// The GPU, for those who run a [`Dispatch`] themselves.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Loads a code object, and runs the constructors of its variables. It can use the symbols of those before it.
    pub fn load(&mut self, object: &'a CodeObject<'a>) -> Result<Loaded, Error> {
        self.load_with(object, Request::DEFAULT_STACK, &())
    }

    /// Like [`Self::load`], with a [stack](Request::stack) for the constructors, and a `host` that can stop them.
    pub fn load_with(&mut self, object: &'a CodeObject<'a>, stack: u32, host: &dyn Host) -> Result<Loaded, Error> {
        let (gpu, code) = (self.device.target(), object.required_target());
        if object.os_abi() != OsAbi::Hsa || object.version().is_some_and(|version| version < 3) {
            return Err(Error::Unsupported("a code object that is not for HSA, or older than version 3,".into()));
        } else if !gpu.runs(code) {
            return Err(Error::WrongTarget { code, gpu });
        }
        let loaded = self.executable.load(object)?;
        let symbols = object.symbols()?;
        for (name, storage) in symbols.iter().filter_map(|it| Some((it.name.strip_suffix(MANAGED)?, it.value))) {
            if let Some(pointer) = symbols.iter().find(|it| it.name == name && it.size == 8) {
                let [pointer, storage] = [pointer.value, storage].map(|address| loaded.base.wrapping_add(address));
                self.buffers.memory.write(pointer, &storage.to_le_bytes())?;
            }
        }
        self.objects.push((object, loaded.clone()));
        // HIP launches these with one work-item.
        for kernel in constructors::kernels(object)? {
            self.run(&Request { stack, ..Request::new(kernel.name, [1; 3], [1; 3], Vec::new()) }, host)?;
        }
        Ok(loaded)
    }

    /// Ends the borrow of the code objects. Their code stays loaded, but their kernels and variables have no names.
    pub fn forget_objects(self) -> Session<'static> {
        let Self { device, executable, buffers, dynamic_stack, .. } = self;
        Session { device, executable, objects: Vec::new(), buffers, dynamic_stack }
    }

    /// Gives a value to a device variable.
    pub fn set(&mut self, Assignment { symbol, value }: &Assignment) -> Result<(), Error> {
        let range = self.variable(symbol)?;
        let size = (range.end - range.start) as usize;
        let bytes = match &value.kind {
            Kind::Buffer { contents: Contents::File(file), result: None } if size != 8 => {
                file.with_data(|_, data| Ok(data.to_vec()))?
            }
            Kind::Lds(_) => return Err(Error::Variable("lds: is only for a kernel's arguments".into())),
            _ if measure(value).0 != size => vec![0; measure(value).0],
            _ => self.buffers.encode(value, &format!("variable {symbol}"))?,
        };
        if bytes.len() != size {
            return Err(Error::Variable(format!(
                "{symbol} has {}, but {value} has {}",
                counted(size, "byte"),
                bytes.len()
            )));
        }
        Ok(self.buffers.memory.write(range.start, &bytes)?)
    }

    /// Adds a device variable to the [`outputs`](Self::outputs).
    pub fn dump(&mut self, dump: &Dump) -> Result<(), Error> {
        let range = self.variable(&dump.symbol)?;
        let layout = dump.layout(range.end - range.start)?;
        self.buffers.save(range, &dump.file, layout);
        Ok(())
    }

    /// The bytes of a device variable, by its mangled or demangled name.
    pub fn read(&self, symbol: &str) -> Result<Vec<u8>, Error> {
        self.buffers.read(&self.variable(symbol)?)
    }

    /// Looks in the object that was loaded last, first.
    fn variable(&self, name: &str) -> Result<Range<u64>, Error> {
        let mut others = Vec::new();
        for (object, loaded) in self.objects.iter().rev() {
            let mut symbols = object.symbols()?;
            symbols.retain(|it| it.kind == SymbolKind::OBJECT && it.is_defined() && !it.name.ends_with(".kd"));
            let mut found = symbols.iter().filter(|symbol| symbol.name == name || demangle(&symbol.name) == name);
            match (found.next(), found.next()) {
                (Some(symbol), None) => {
                    let storage = symbols.iter().find(|it| it.name.strip_suffix(MANAGED) == Some(&symbol.name));
                    let symbol = storage.unwrap_or(symbol);
                    let start = loaded.base.wrapping_add(symbol.value);
                    let range = start..start.saturating_add(symbol.size);
                    let mapped = self.buffers.memory.range_at(start).is_some_and(|segment| range.end <= segment.end);
                    return mapped
                        .then_some(range)
                        .ok_or_else(|| Error::Variable(format!("{name} is not in global memory")));
                }
                (Some(_), Some(_)) => {
                    return Err(Error::Variable(format!("several device variables are named {name}")));
                }
                _ => others.extend(symbols.iter().map(|symbol| demangle(&symbol.name).into_owned())),
            }
        }
        let more = if others.len() > 8 { format!(" and {} more", others.split_off(8).len()) } else { String::new() };
        let known = if others.is_empty() { "none".to_owned() } else { others.join(", ") + &more };
        Err(Error::Variable(format!("no device variable is named {name}; the code has {known}")))
    }

    /// Checks a request, fills its buffers, and writes its arguments and its packet to guest memory.
    pub fn prepare(&mut self, request: &Request) -> Result<Dispatch, Error> {
        let (kernel, base) = self.kernel(&request.kernel)?;
        let (grid, block) = shape(&kernel, request)?;
        let mut dispatch = Dispatch::new(base + kernel.descriptor_address, grid, block);
        self.dynamic_stack = kernel.metadata.uses_dynamic_stack || kernel.descriptor.is_set(Field::UsesDynamicStack);
        dispatch.lds_size = kernel.descriptor.lds_size().saturating_add(request.lds);
        dispatch.scratch_size =
            kernel.descriptor.scratch_size().saturating_add(if self.dynamic_stack { request.stack } else { 0 });
        dispatch.predates_alu_waits = self.objects.iter().any(|(object, _)| predates_alu_waits(object));
        dispatch.queue = self.constant("the queue", &queue())?;
        let segment = kernarg::build(&kernel, request, &mut dispatch, &mut self.buffers)?;
        dispatch.kernarg = self.constant("the arguments", &segment)?;
        dispatch.packet = self.constant("the dispatch packet", &dispatch.to_packet())?;
        Ok(dispatch)
    }

    fn constant(&mut self, name: &str, bytes: &[u8]) -> Result<u64, Error> {
        self.buffers.allocate(name.to_owned(), bytes.len() as u64, bytes, Protection::ReadOnly)
    }

    pub(crate) fn kernel(&self, name: &str) -> Result<(Kernel<'a>, u64), Error> {
        for (object, loaded) in self.objects.iter().rev() {
            if let Some(kernel) = object.kernels()?.into_iter().find(|kernel| kernel.name == name) {
                return Ok((kernel, loaded.base));
            }
        }
        Err(Error::NoKernel(name.to_owned()))
    }

    /// Runs a prepared request to its end. A fault, or a pause that `host` asks for, gives [`Error::Stopped`].
    pub fn execute(&self, request: &Request, dispatch: &Dispatch, host: &dyn Host) -> Result<Stats, Error> {
        let mut execution = self.device.start(dispatch)?;
        let fault = match execution.run(host) {
            Ok(Outcome::Finished) => return Ok(execution.stats()),
            Ok(Outcome::Paused) => None,
            Err(fault) => Some(fault),
        };
        let reporter = Reporter::new(self, self.kernel(&request.kernel)?.0);
        Err(Error::Stopped(Box::new(reporter.stopped(fault.as_deref(), &execution))))
    }

    /// Prepares a request and executes it.
    pub fn run(&mut self, request: &Request, host: &dyn Host) -> Result<Stats, Error> {
        let dispatch = self.prepare(request)?;
        self.execute(request, &dispatch, host)
    }

    /// What the `out:` and `io:` buffers and the dumped variables hold now, in the order in which they were given.
    pub fn outputs(&self) -> Result<Vec<Output>, Error> {
        self.buffers.outputs()
    }
}

/// The grid in work-items and the block, if the kernel was compiled for them.
fn shape(kernel: &Kernel, Request { grid, block, .. }: &Request) -> Result<([u32; 3], [u16; 3]), Error> {
    let refuse = |message| Err(Error::Shape(message));
    let spelled = |sizes: [u32; 3]| sizes.map(|size| size.to_string()).join(",");
    let items = block.iter().fold(1u64, |items, &size| items.saturating_mul(size.into()));
    let limit = kernel.metadata.max_flat_workgroup_size.filter(|&limit| limit > 0).unwrap_or(1024).min(1024);
    let required = kernel.metadata.required_workgroup_size.filter(|required| !required.contains(&0));
    if items == 0 || grid.contains(&0) {
        return refuse("every dimension of the grid and of the block must be at least 1".into());
    } else if let Some(required) = required.filter(|required| required != block) {
        return refuse(format!("the kernel requires a block of {}, not {}", spelled(required), spelled(*block)));
    } else if items > limit.into() {
        return refuse(format!("the kernel takes at most {limit} work-items in a block, not {items}"));
    }
    match std::array::from_fn(|axis| grid[axis].checked_mul(block[axis])) {
        [Some(x), Some(y), Some(z)] => Ok(([x, y, z], block.map(|size| size as u16))),
        _ => refuse("a dimension of the grid cannot have 2^32 work-items or more".into()),
    }
}

/// An `amd_queue_t`, of which kernels read only the apertures.
fn queue() -> Vec<u8> {
    let mut queue = vec![0; 256];
    queue[0x40..0x48].copy_from_slice(&(SHARED_APERTURE >> 32 | PRIVATE_APERTURE).to_le_bytes());
    queue
}
