//! An emulated GPU with code objects on it: the part of AMD's runtime that loads code and dispatches kernels.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use wavetap_emu::{
    Checks, Device, Dispatch, Executable, FaultKind, Host, Memory, Options, Outcome, PRIVATE_APERTURE, Protection,
    SHARED_APERTURE, Stats,
};
use wavetap_findings::Finding;
use wavetap_isa::Target;
use wavetap_object::{Kernel, OsAbi};
use wavetap_runtime::explain::Explainer;
use wavetap_runtime::job::Request;
use wavetap_runtime::modules::{Code, Modules, device_variables, wants_perf_map};

use crate::buffers::Buffers;
use crate::error::Error;
use crate::{constructors, kernarg};

/// An emulated GPU, the code objects of one executable on it, and the buffers of its dispatches.
pub(crate) struct Gpu {
    pub(crate) device: Device,
    pub(crate) modules: Modules,
    pub(crate) buffers: Buffers,
    executable: Executable,
    /// When any kernel that is still running is stopped.
    deadline: Option<Instant>,
}

impl Gpu {
    pub(crate) fn new(target: Target, options: Options, deadline: Option<Instant>) -> Result<Self, Error> {
        let memory = Arc::new(Memory::new());
        Ok(Self {
            device: Device::new(target.with_defaults(), memory.clone(), options)?,
            modules: Modules::default(),
            buffers: Buffers::new(memory.clone()),
            executable: Executable::new(memory),
            deadline,
        })
    }

    /// Loads a code object, and runs the constructors of its variables with `stack` bytes of dynamic stack. It can use
    /// the symbols of the objects before it. Returns its base address.
    pub(crate) fn load(&mut self, code: &Code, stack: u32) -> Result<u64, Error> {
        let object = code.object();
        let (gpu, required) = (self.device.target(), object.required_target());
        if object.os_abi() != OsAbi::Hsa || object.version().is_some_and(|version| version < 3) {
            return Err(Error::Unsupported("a code object that is not for HSA, or older than version 3,".into()));
        } else if !gpu.runs(required) {
            return Err(Error::WrongTarget { code: required, gpu });
        }
        let base = self.executable.load(object)?.base;
        self.modules.add(base, code.clone());

        // HIP would move a `__managed__` variable to host memory. With no host code, it can stay where it is.
        for variable in device_variables(object)? {
            if let Some(pointer) = variable.managed_pointer {
                let storage = base.wrapping_add(variable.addresses.start);
                self.device.memory().write(base.wrapping_add(pointer), &storage.to_le_bytes())?;
            }
        }
        for kernel in constructors::kernels(object)? {
            // HIP launches these with one work-item.
            let mut request = Request::new(kernel.name.clone(), [1; 3], [1; 3], Vec::new());
            request.stack = stack;
            let dispatch = self.prepare(&kernel, base, &request)?;
            if let (_, Some(mut finding)) = self.execute(&dispatch, self.device.default_checks(), &())? {
                finding.notes.push(format!("this kernel runs the constructors of the variables in {}", code.uri()));
                return Err(Error::Constructor(Box::new(finding)));
            }
        }
        Ok(base)
    }

    /// Checks a request for `kernel`, whose object is loaded at `base`. Then fills its buffers, and writes its
    /// arguments and its packet to the GPU's memory.
    pub(crate) fn prepare(&mut self, kernel: &Kernel, base: u64, request: &Request) -> Result<Dispatch, Error> {
        let (grid, block) = shape(kernel, request)?;
        let mut dispatch = Dispatch::new(base + kernel.descriptor_address, grid, block);
        let stack = if kernel.uses_dynamic_stack() { request.stack } else { 0 };
        dispatch.lds_size = kernel.descriptor.lds_size().saturating_add(request.lds);
        dispatch.scratch_size = kernel.descriptor.scratch_size().saturating_add(stack);
        dispatch.quirks = self.modules.quirks_of(dispatch.kernel_object);
        dispatch.queue = self.allocate_constant("the queue", &queue())?;
        let segment = kernarg::build(kernel, request, &mut dispatch, &mut self.buffers)?;
        dispatch.kernarg = self.allocate_constant("the arguments", &segment)?;
        dispatch.packet = self.allocate_constant("the dispatch packet", &dispatch.to_packet())?;
        Ok(dispatch)
    }

    fn allocate_constant(&mut self, name: &str, bytes: &[u8]) -> Result<u64, Error> {
        self.buffers.allocate(name.to_owned(), bytes.len() as u64, bytes, Protection::ReadOnly)
    }

    /// Runs a dispatch. Returns what it has executed and, if it did not finish, the finding that says why.
    pub(crate) fn execute(
        &self,
        dispatch: &Dispatch,
        checks: Checks,
        host: &dyn Host,
    ) -> Result<(Stats, Option<Finding>), Error> {
        let (mut execution, explainer) = (self.device.start_with(dispatch, checks)?, self.explainer(dispatch));
        let finding = match execution.run(&LaunchHost { caller: host, gpu: self }) {
            Ok(Outcome::Finished) => None,
            Ok(Outcome::Paused) if has_passed(self.deadline) => Some(explainer.timeout(&execution)),
            Ok(Outcome::Paused) => Some(explainer.interruption(&execution)),
            Err(fault) if matches!(fault.kind, FaultKind::Deadlock) => Some(explainer.deadlock(&execution)),
            Err(fault) => Some(explainer.fault(&fault)),
        };
        Ok((execution.stats(), finding))
    }

    pub(crate) fn explainer(&self, dispatch: &Dispatch) -> Explainer<'_> {
        let (modules, buffers) = (&self.modules, &self.buffers.names);
        Explainer { modules, buffers, has_runtime: false, kernel: dispatch.kernel_object }
    }
}

/// The caller's host, which also pauses at the deadline and names host code. The other calls are only for a driver.
struct LaunchHost<'a> {
    caller: &'a dyn Host,
    gpu: &'a Gpu,
}

impl Host for LaunchHost<'_> {
    fn should_pause(&self) -> bool {
        self.caller.should_pause() || has_passed(self.gpu.deadline)
    }

    fn trace(&self, pc: u64, exec: u64) {
        self.caller.trace(pc, exec);
    }

    fn compiled(&self, pc: u64, host_code: Range<usize>) {
        if wants_perf_map() {
            self.gpu.modules.add_to_perf_map(pc, host_code);
        }
    }
}

fn has_passed(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| Instant::now() >= deadline)
}

/// The size of the grid in work-items, and that of a workgroup. Fails if the kernel was not compiled for them.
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

/// An `amd_queue_t`. Kernels read only the two fields that say where LDS and scratch lie among flat addresses.
fn queue() -> Vec<u8> {
    let mut queue = vec![0; 256];
    queue[0x40..0x48].copy_from_slice(&(SHARED_APERTURE >> 32 | PRIVATE_APERTURE).to_le_bytes());
    queue
}
