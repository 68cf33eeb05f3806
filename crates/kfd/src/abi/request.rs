//! Request numbers.

use std::fmt;

/// An ioctl of `/dev/kfd`. Like Linux, the driver goes by the number alone, because arguments grow between versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Request(u8);

macro_rules! requests {
    ($($name:ident = $number:literal,)*) => {
        #[allow(dead_code, reason = "requests that are not implemented still have names")]
        impl Request {
            $(pub(crate) const $name: Self = Self($number);)*

            fn name(self) -> Option<&'static str> {
                match self.0 {
                    $($number => Some(stringify!($name)),)*
                    _ => None,
                }
            }
        }
    };
}

requests! {
    GET_VERSION = 0x01,
    CREATE_QUEUE = 0x02,
    DESTROY_QUEUE = 0x03,
    SET_MEMORY_POLICY = 0x04,
    GET_CLOCK_COUNTERS = 0x05,
    GET_PROCESS_APERTURES = 0x06,
    UPDATE_QUEUE = 0x07,
    CREATE_EVENT = 0x08,
    DESTROY_EVENT = 0x09,
    SET_EVENT = 0x0a,
    RESET_EVENT = 0x0b,
    WAIT_EVENTS = 0x0c,
    SET_SCRATCH_BACKING_VA = 0x11,
    GET_TILE_CONFIG = 0x12,
    SET_TRAP_HANDLER = 0x13,
    GET_PROCESS_APERTURES_NEW = 0x14,
    ACQUIRE_VM = 0x15,
    ALLOC_MEMORY_OF_GPU = 0x16,
    FREE_MEMORY_OF_GPU = 0x17,
    MAP_MEMORY_TO_GPU = 0x18,
    UNMAP_MEMORY_FROM_GPU = 0x19,
    SET_CU_MASK = 0x1a,
    GET_QUEUE_WAVE_STATE = 0x1b,
    GET_DMABUF_INFO = 0x1c,
    IMPORT_DMABUF = 0x1d,
    ALLOC_QUEUE_GWS = 0x1e,
    SMI_EVENTS = 0x1f,
    SVM = 0x20,
    SET_XNACK_MODE = 0x21,
    CRIU_OP = 0x22,
    AVAILABLE_MEMORY = 0x23,
    EXPORT_DMABUF = 0x24,
    RUNTIME_ENABLE = 0x25,
    DBG_TRAP = 0x26,
    IPC_IMPORT_HANDLE = 0x80,
    IPC_EXPORT_HANDLE = 0x81,
    CROSS_MEMORY_COPY = 0x83,
    RLC_SPM = 0x84,
    PC_SAMPLE = 0x85,
}

impl Request {
    /// The request that an ioctl code makes. Other drivers' codes give `None`.
    pub(crate) fn decode(code: u32) -> Option<Self> {
        let [number, driver, ..] = code.to_le_bytes();
        (driver == b'K').then_some(Self(number))
    }
}

/// The bytes of the argument of an ioctl with this code.
pub(crate) fn argument_size(code: u32) -> usize {
    (code >> 16 & 0x3fff) as usize
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.name() {
            Some(name) => write!(f, "AMDKFD_IOC_{name}"),
            None => write!(f, "{:#x} of /dev/kfd", self.0),
        }
    }
}
