//! Bounds that keep a damaged or hostile file from exhausting memory or the stack. Real files stay far below them.

/// The most bytes that one bundle or section may decompress to, and that are read from a pipe or a process.
pub const MAX_DECOMPRESSED_SIZE: u64 = 8 << 30;

/// The highest compression ratio that is accepted for data that decompresses to more than [`SMALL_DECOMPRESSED_SIZE`].
pub const MAX_COMPRESSION_RATIO: u64 = 1000;

/// Data that decompresses to at most this many bytes is accepted, whatever its compression ratio.
pub const SMALL_DECOMPRESSED_SIZE: u64 = 256 << 20;

/// The bytes that a package may expand to, with all packages inside it, whatever its compression ratio.
pub const SMALL_PACKAGE_SIZE: u64 = 8 << 30;

/// The most bytes that any package may expand to. Up to this, [`MAX_COMPRESSION_RATIO`] applies.
pub const MAX_PACKAGE_SIZE: u64 = 1 << 40;

/// The most members that a package may have, with those of all packages inside it.
pub const MAX_PACKAGE_MEMBERS: u64 = 2_000_000;

/// The most memory that the decoder of a package's compression may ask for, for its window or dictionary.
pub const MAX_DECODER_MEMORY: u64 = 256 << 20;

/// How deep packages, archives, host files and bundles may lie inside each other.
pub const MAX_CONTAINER_DEPTH: usize = 8;

/// How deep the maps and arrays of metadata may nest.
pub const MAX_METADATA_DEPTH: usize = 64;

/// The largest source file that is read, in bytes.
pub const MAX_SOURCE_SIZE: u64 = 64 << 20;

/// The longest demangled name, in bytes. A name that would be longer stays mangled.
pub const MAX_DEMANGLED_LENGTH: usize = 1 << 20;
