//! An emulated GPU with code objects on it: the part of AMD's runtime that loads code and writes dispatch packets.

use std::sync::Arc;
use std::time::Instant;

use wavetap_emu::{Device, Dispatch, Executable, Memory, Options, PRIVATE_APERTURE, Protection, SHARED_APERTURE};
use wavetap_isa::Target;
use wavetap_object::{ArgumentKind, OsAbi};
use wavetap_runtime::explain::Explainer;
use wavetap_runtime::job::Request;
use wavetap_runtime::modules::{Code, Modules, device_variables};

use crate::buffers::Buffers;
use crate::error::Error;
use crate::hostcall::Hostcalls;
use crate::interface::Interface;
use crate::kernarg;

/// An emulated GPU, the code objects of one executable on it, and the buffers of its dispatches.
pub(crate) struct Gpu {
    pub(crate) device: Device,
    pub(crate) modules: Modules,
    pub(crate) buffers: Buffers,
    executable: Executable,
    /// When any kernel that is still running is stopped.
    pub(crate) deadline: Option<Instant>,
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

    /// Loads a code object, which can use the symbols of the objects before it. Returns its base address.
    pub(crate) fn load(&mut self, code: &Code) -> Result<u64, Error> {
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
        Ok(base)
    }

    /// Checks a request for `kernel`. Then fills its buffers, and writes its arguments and its packet to the GPU's
    /// memory.
    pub(crate) fn prepare(&mut self, kernel: &Interface, request: &Request) -> Result<Dispatch, Error> {
        let (grid, block) = kernel.shape(request)?;
        let can_call_host = kernel.hidden.iter().any(|it| it.kind == ArgumentKind::HiddenHostcallBuffer);
        if can_call_host && self.buffers.hostcalls.is_none() {
            self.buffers.hostcalls = Some(Hostcalls::new(&self.device)?);
        }
        let mut dispatch = Dispatch::new(kernel.kernel_object, grid, block);
        let stack = if kernel.has_dynamic_stack { request.stack } else { 0 };
        dispatch.lds_size = kernel.descriptor.lds_size().saturating_add(request.lds);
        dispatch.scratch_size = kernel.descriptor.scratch_size().saturating_add(stack);
        dispatch.quirks = kernel.quirks;
        dispatch.queue = self.buffers.fill("the queue", &queue(), Protection::ReadOnly)?;
        let segment = kernarg::build(kernel, request, &mut dispatch, &mut self.buffers)?;
        dispatch.kernarg = self.buffers.fill("the arguments", &segment, Protection::ReadOnly)?;
        dispatch.packet = self.buffers.fill("the dispatch packet", &dispatch.to_packet(), Protection::ReadOnly)?;
        Ok(dispatch)
    }

    pub(crate) fn explainer(&self, dispatch: &Dispatch) -> Explainer<'_> {
        let (modules, buffers) = (&self.modules, &self.buffers.names);
        Explainer { modules, buffers, has_runtime: false, kernel: dispatch.kernel_object }
    }
}

/// An `amd_queue_t`. Kernels read only the two fields that say where LDS and scratch lie among flat addresses.
fn queue() -> [u8; 256] {
    let mut queue = [0; 256];
    queue[0x40..0x48].copy_from_slice(&(SHARED_APERTURE >> 32 | PRIVATE_APERTURE).to_le_bytes());
    queue
}
