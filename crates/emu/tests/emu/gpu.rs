//! A device with one C file loaded.

use std::sync::Arc;

use wavetap_emu::{Device, Dispatch, Executable, Fault, Memory, Options, Outcome, Protection, Tier};
use wavetap_object::CodeObject;
use wavetap_testkit::Compile;

const PRELUDE: &str = r#"
typedef unsigned u32;
typedef unsigned long u64;
#define KERNEL __attribute__((amdgpu_kernel, visibility("protected"))) void
#define LDS static __attribute__((address_space(3), loader_uninitialized))
#define ITEM __builtin_amdgcn_workitem_id_x()
#define GROUP __builtin_amdgcn_workgroup_id_x()
#define LOAD(place) __atomic_load_n(place, __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(place, value, __ATOMIC_RELEASE)
#define BARRIER() (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(), \
                   __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))
"#;

pub fn compile(source: &str, (target, lanes): (&str, u32)) -> Compile {
    let compile = Compile::c(format!("{PRELUDE}{source}")).gpu(target).flags(["-O2"]);
    if target.starts_with("gfx9") { compile } else { compile.wave_size(lanes) }
}

pub fn threads(count: usize) -> Options {
    let mut options = Options::default();
    options.threads = count.try_into().unwrap();
    options
}

/// One thread, on which a block is compiled once it has been interpreted `hot_after` times.
pub fn on_tier(tier: Tier, hot_after: u32) -> Options {
    let mut options = threads(1);
    (options.tier, options.hot_after) = (tier, hot_after);
    options
}

pub struct Gpu {
    pub device: Device,
    pub memory: Arc<Memory>,
    pub base: u64,
    bytes: Vec<u8>,
}

impl Gpu {
    pub fn new(compile: &Compile, options: Options) -> Self {
        let (bytes, memory) = (compile.bytes(), Arc::new(Memory::new()));
        let object = CodeObject::parse(&bytes).unwrap();
        let base = Executable::new(memory.clone()).load(&object).unwrap().base;
        Self { device: Device::new(object.target(), memory.clone(), options).unwrap(), memory, base, bytes }
    }

    pub fn object(&self) -> CodeObject<'_> {
        CodeObject::parse(&self.bytes).unwrap()
    }

    /// A zeroed buffer of `count` dwords.
    pub fn buffer(&self, count: u32) -> u64 {
        self.memory.allocate(4 * u64::from(count), Protection::ReadWrite).unwrap()
    }

    pub fn read(&self, address: u64, count: u32) -> Vec<u32> {
        let mut dwords = vec![0; count as usize];
        self.memory.read(address, bytemuck::cast_slice_mut(&mut dwords)).unwrap();
        dwords
    }

    /// A dispatch of `groups` workgroups in one dimension, for a kernel whose arguments all have 64 bits.
    pub fn dispatch(&self, kernel: &str, groups: u32, block: u16, arguments: &[u64]) -> Dispatch {
        let object = self.object();
        let kernel = object.kernel(kernel).unwrap();
        let grid = [groups * u32::from(block), 1, 1];
        let mut dispatch = Dispatch::new(self.base + kernel.descriptor_address, grid, [block, 1, 1]);
        (dispatch.lds_size, dispatch.scratch_size) = (kernel.descriptor.lds_size(), kernel.descriptor.scratch_size());
        dispatch.kernarg = self.buffer(128);
        self.memory.write(dispatch.kernarg, bytemuck::cast_slice(arguments)).unwrap();
        dispatch
    }

    pub fn run(&self, dispatch: &Dispatch) -> Result<Outcome, Box<Fault>> {
        self.device.start(dispatch).unwrap().run(&())
    }
}
