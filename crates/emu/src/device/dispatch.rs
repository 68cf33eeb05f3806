//! A request to run a kernel.

use wavetap_isa::{Chip, Target, WaveSize};

use crate::state::Tier;
use crate::strict::Quirks;

/// The fields of an AQL dispatch packet, and what the queue adds to them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dispatch {
    /// The address of the kernel's descriptor or, with `registers`, of its first instruction.
    pub kernel_object: u64,
    /// The size of the grid in work-items. The last workgroup of a dimension can be partial.
    pub grid: [u32; 3],
    /// The size of a workgroup.
    pub block: [u16; 3],
    /// The bytes of LDS for each workgroup, dynamic LDS included.
    pub lds_size: u32,
    /// The bytes of scratch for each lane, a dynamic stack included.
    pub scratch_size: u32,
    /// The address of the arguments.
    pub kernarg: u64,
    /// The address of the packet, for kernels that read it.
    pub packet: u64,
    /// The address of the queue, for kernels that read it.
    pub queue: u64,
    /// The packet's number in its queue.
    pub id: u64,
    /// What strict mode must overlook in the kernel.
    pub quirks: Quirks,
    /// Whether its workgroups may wait for each other, so that all must be resident at once, whatever memory that
    /// takes.
    pub is_cooperative: bool,
    /// What takes the place of the descriptor in a dispatch that PM4 starts.
    pub registers: Option<ComputeRegisters>,
}

/// The registers that the command processor otherwise fills from a packet and a kernel descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ComputeRegisters {
    /// `COMPUTE_PGM_RSRC1`, 2 and 3.
    pub resources: [u32; 3],
    /// What `COMPUTE_DISPATCH_INITIATOR` chooses.
    pub wave_size: WaveSize,
    /// `COMPUTE_USER_DATA_0` to 15, with which the first SGPRs start.
    pub user_data: [u32; 16],
}

/// `hsa_kernel_dispatch_packet_t`.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Packet {
    header: u16,
    setup: u16,
    block: [u16; 3],
    reserved: u16,
    grid: [u32; 3],
    scratch_size: u32,
    lds_size: u32,
    kernel_object: u64,
    kernarg: u64,
    unused: [u64; 2],
}

impl Dispatch {
    /// A dispatch with no LDS, scratch or arguments. Set the other fields as needed.
    pub fn new(kernel_object: u64, grid: [u32; 3], block: [u16; 3]) -> Self {
        Self { kernel_object, grid, block, ..Self::default() }
    }

    /// Reads the packet that lies at `address`.
    pub fn from_packet(bytes: &[u8; 64], address: u64) -> Self {
        let Packet { block, grid, scratch_size, lds_size, kernel_object, kernarg, .. } = bytemuck::must_cast(*bytes);
        Self { kernel_object, grid, block, lds_size, scratch_size, kernarg, packet: address, ..Self::default() }
    }

    /// The packet that a runtime would write.
    pub fn to_packet(&self) -> [u8; 64] {
        // A kernel dispatch with the barrier bit and with fences of system scope.
        const HEADER: u16 = 2 | 1 << 8 | 2 << 9 | 2 << 11;
        let Self { block, grid, scratch_size, lds_size, kernel_object, kernarg, .. } = *self;
        let (header, setup, reserved, unused) = (HEADER, self.dimensions(), 0, [0; 2]);
        bytemuck::must_cast(Packet {
            header,
            setup,
            block,
            reserved,
            grid,
            scratch_size,
            lds_size,
            kernel_object,
            kernarg,
            unused,
        })
    }

    /// How many dimensions the grid uses, 1 to 3.
    pub fn dimensions(&self) -> u16 {
        self.grid.iter().rposition(|&size| size > 1).map_or(1, |last| last as u16 + 1)
    }
}

/// Why a GPU cannot be made, or a dispatch cannot start.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum StartError {
    #[error("{0} is not emulated: the emulator runs gfx9, gfx10, gfx11 and gfx120x")]
    Target(Target),
    #[error("{0} is no GPU; its code runs on {chips}", chips = Vec::from_iter(.0.chip().members().map(|it| it.name())).join(", "))]
    Generic(Target),
    #[error("this host cannot run the tier {0}: its processor lacks the instructions")]
    Tier(Tier),
    #[error("there is no kernel descriptor at {0:#x}")]
    Descriptor(u64),
    #[error("a workgroup of {}x{}x{} is not between 1 and 1024 work-items", .0[0], .0[1], .0[2])]
    Block([u16; 3]),
    #[error("the grid has more than 2^63 workgroups")]
    Grid,
    #[error("{size} bytes of LDS are more than the {limit} that {chip} gives a workgroup")]
    Lds { size: u32, limit: u32, chip: Chip },
    #[error("{size} bytes of scratch are more than the {limit} that a lane can have")]
    Scratch { size: u32, limit: u32 },
    #[error("the kernel asks for {0} user SGPRs, which is more than the hardware fills")]
    UserSgprs(u32),
    #[error("the arguments to preload at {0:#x} cannot be read")]
    Preload(u64),
}
