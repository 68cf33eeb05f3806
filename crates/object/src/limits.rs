//! Bounds that keep a damaged or hostile file from exhausting memory or the stack. Real files stay far below them.

/// The most bytes that one bundle or section may decompress to, and that are read from a pipe or a process.
pub const MAX_DECOMPRESSED_SIZE: u64 = 8 << 30;

/// The highest compression ratio that is accepted for data that decompresses to more than [`SMALL_DECOMPRESSED_SIZE`].
pub const MAX_COMPRESSION_RATIO: u64 = 1000;

/// Data that decompresses to at most this many bytes is accepted, whatever its compression ratio.
pub const SMALL_DECOMPRESSED_SIZE: u64 = 256 << 20;

/// How deep archives, host files and bundles may lie inside each other.
pub const MAX_CONTAINER_DEPTH: usize = 8;

/// How deep the maps and arrays of metadata may nest.
pub const MAX_METADATA_DEPTH: usize = 64;

/// The largest source file that is read, in bytes.
pub const MAX_SOURCE_SIZE: u64 = 64 << 20;

/// The longest demangled name, in bytes. A name that would be longer stays mangled.
pub const MAX_DEMANGLED_LENGTH: usize = 1 << 20;
