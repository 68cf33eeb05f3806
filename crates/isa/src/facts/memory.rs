//! What a memory access moves: its address space, direction, width and layout.

/// The address space of an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Space {
    /// Device or host memory, by address.
    Global,
    /// The same through the scalar cache: one access for the whole wave.
    Constant,
    /// Global memory, LDS or scratch, as the address decides.
    Flat,
    /// The lane's private memory.
    Scratch,
    /// Whatever a buffer descriptor covers.
    Buffer,
    /// The workgroup's shared memory.
    Lds,
    /// The device's shared memory.
    Gds,
    /// Whatever an image descriptor covers.
    Image,
}

impl Space {
    /// The variant's name in lower case, as reports and JSON have it.
    pub fn name(self) -> &'static str {
        match self {
            Space::Global => "global",
            Space::Constant => "constant",
            Space::Flat => "flat",
            Space::Scratch => "scratch",
            Space::Buffer => "buffer",
            Space::Lds => "lds",
            Space::Gds => "gds",
            Space::Image => "image",
        }
    }
}

/// Which way the data goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// From memory.
    Load,
    /// To memory.
    Store,
    /// Memory is read and written in one step.
    Atomic,
}

impl Direction {
    /// The variant's name in lower case, as reports and JSON have it.
    pub fn name(self) -> &'static str {
        match self {
            Direction::Load => "load",
            Direction::Store => "store",
            Direction::Atomic => "atomic",
        }
    }
}

/// What a load, a store or an atomic moves. [`Inst::address`](crate::Inst::address) says from or to where, and
/// [`Inst::atomic`](crate::Inst::atomic) what an atomic computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Access {
    /// The address space.
    pub space: Space,
    /// Which way the data goes.
    pub direction: Direction,
    /// The bytes for each lane and address. For a format or a block, this is the size of the data registers.
    pub bytes: u16,
    /// How many addresses a lane accesses: 2 for the `2addr` operations of LDS, otherwise 1.
    pub addresses: u8,
    /// Whether a load puts its data into LDS, not into registers.
    pub to_lds: bool,
    /// Whether a load of 1 or 2 bytes extends the value's sign. Otherwise it fills up with zeros.
    pub signed: bool,
    /// The half of its register that the value is loaded into or stored from, in the `d16` operations on one value.
    pub half: Option<Half>,
    /// How the bytes in memory correspond to those in the registers.
    pub layout: DataLayout,
}

/// One of the 16-bit halves of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Half {
    /// Bits 0 to 15.
    Low,
    /// Bits 16 to 31.
    High,
}

/// How the bytes of an access correspond to those in its registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DataLayout {
    /// They are the same bytes in the same order.
    Plain,
    /// They are converted from or to a buffer format. That is [`Modifier::Format`](crate::Modifier::Format) if the
    /// instruction has this modifier, and otherwise the one in the resource.
    Formatted {
        /// How many components the registers hold, from x on.
        components: u8,
        /// Whether each has 16 bits there, and not 32.
        d16: bool,
    },
    /// Each lane loads a row of a small matrix, and receives a column.
    Transposed {
        /// The size of one element of the matrix.
        element_bits: u8,
    },
    /// Of 32 dwords, only those whose bit is set in M0 are moved.
    Block,
}
