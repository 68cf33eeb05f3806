//! The arguments of a kernel, as its metadata describes them.

use std::borrow::Cow;
use std::fmt;

/// Version 2 writes `GlobalBuffer` where later versions write `global_buffer`.
fn is_same_keyword(modern: &str, text: &str) -> bool {
    let letters = modern.bytes().filter(|&byte| byte != b'_');
    modern == text || letters.eq(text.bytes().map(|byte| byte.to_ascii_lowercase()))
}

macro_rules! keywords {
    ($(#[$doc:meta])* $name:ident, $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)*) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $name {
            /// Its spelling in the metadata.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }

            /// The value with this spelling, in the metadata of any version.
            pub fn from_name(text: &str) -> Option<Self> {
                [$(Self::$variant),*].into_iter().find(|value| is_same_keyword(value.name(), text))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.name())
            }
        }
    };
}

keywords! {
    /// What an argument holds. The runtime fills in the hidden ones.
    ArgumentKind,
    /// A scalar or struct.
    ByValue = "by_value",
    /// A pointer to global or constant memory.
    GlobalBuffer = "global_buffer",
    /// An LDS pointer whose size is chosen at launch.
    DynamicSharedPointer = "dynamic_shared_pointer",
    /// An OpenCL sampler.
    Sampler = "sampler",
    /// An OpenCL image.
    Image = "image",
    /// An OpenCL pipe.
    Pipe = "pipe",
    /// An OpenCL device queue.
    Queue = "queue",
    /// The offset of the grid in x.
    HiddenGlobalOffsetX = "hidden_global_offset_x",
    /// The offset of the grid in y.
    HiddenGlobalOffsetY = "hidden_global_offset_y",
    /// The offset of the grid in z.
    HiddenGlobalOffsetZ = "hidden_global_offset_z",
    /// The number of whole workgroups in x.
    HiddenBlockCountX = "hidden_block_count_x",
    /// The number of whole workgroups in y.
    HiddenBlockCountY = "hidden_block_count_y",
    /// The number of whole workgroups in z.
    HiddenBlockCountZ = "hidden_block_count_z",
    /// The workgroup size in x.
    HiddenGroupSizeX = "hidden_group_size_x",
    /// The workgroup size in y.
    HiddenGroupSizeY = "hidden_group_size_y",
    /// The workgroup size in z.
    HiddenGroupSizeZ = "hidden_group_size_z",
    /// The size of the partial last workgroup in x, or 0.
    HiddenRemainderX = "hidden_remainder_x",
    /// The size of the partial last workgroup in y, or 0.
    HiddenRemainderY = "hidden_remainder_y",
    /// The size of the partial last workgroup in z, or 0.
    HiddenRemainderZ = "hidden_remainder_z",
    /// The number of dimensions of the grid.
    HiddenGridDims = "hidden_grid_dims",
    /// Unused space.
    HiddenNone = "hidden_none",
    /// The buffer of buffered `printf`.
    HiddenPrintfBuffer = "hidden_printf_buffer",
    /// The buffer for calls to the host.
    HiddenHostcallBuffer = "hidden_hostcall_buffer",
    /// The heap of device `malloc`.
    HiddenHeapV1 = "hidden_heap_v1",
    /// The default OpenCL device queue.
    HiddenDefaultQueue = "hidden_default_queue",
    /// The link to the parent of an enqueued OpenCL kernel.
    HiddenCompletionAction = "hidden_completion_action",
    /// The state for synchronising grids.
    HiddenMultigridSyncArg = "hidden_multigrid_sync_arg",
    /// The bytes of dynamic LDS.
    HiddenDynamicLdsSize = "hidden_dynamic_lds_size",
    /// The high half of the scratch aperture's address.
    HiddenPrivateBase = "hidden_private_base",
    /// The high half of the LDS aperture's address.
    HiddenSharedBase = "hidden_shared_base",
    /// The address of the queue.
    HiddenQueuePtr = "hidden_queue_ptr",
    /// A hidden argument that this version does not know.
    HiddenUnknown = "hidden_unknown",
    /// An explicit argument of a kind that this version does not know.
    Unknown = "unknown",
}

keywords! {
    /// The memory that a pointer argument points to.
    AddressSpace,
    /// Scratch.
    Private = "private",
    /// Device or host memory.
    Global = "global",
    /// Global memory that does not change during the dispatch.
    Constant = "constant",
    /// LDS.
    Local = "local",
    /// Any of these, told apart by address.
    Generic = "generic",
    /// GDS.
    Region = "region",
}

keywords! {
    /// How a kernel uses the memory behind an argument.
    Access,
    /// It only reads.
    ReadOnly = "read_only",
    /// It only writes.
    WriteOnly = "write_only",
    /// It may do both.
    ReadWrite = "read_write",
}

impl ArgumentKind {
    /// Whether the runtime supplies it, and not the caller.
    pub fn is_hidden(self) -> bool {
        self.name().starts_with("hidden_")
    }

    pub(super) fn from_name_or_unknown(text: &str) -> Self {
        let hidden = text.starts_with("hidden_") || text.starts_with("Hidden");
        Self::from_name(text).unwrap_or(if hidden { Self::HiddenUnknown } else { Self::Unknown })
    }
}

/// One argument of a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Argument<'a> {
    /// Its name in the source, which HIP seldom records.
    pub name: Option<Cow<'a, str>>,
    /// Its type in the source, which only OpenCL records.
    pub type_name: Option<Cow<'a, str>>,
    /// Where it lies in the kernarg segment.
    pub offset: u32,
    /// Its size in bytes.
    pub size: u32,
    /// What it holds.
    pub kind: ArgumentKind,
    /// For a pointer, the memory that it points to.
    pub address_space: Option<AddressSpace>,
    /// What the compiler saw the kernel do with it, or else what the source declares.
    pub access: Option<Access>,
    /// For a dynamic LDS pointer, the alignment of what it points to.
    pub pointee_align: Option<u32>,
}
