//! Raw bytes, before any format is known: mapping a file, reading numbers and strings, decompressing, and checksums.

mod checksum;
mod compression;
pub(crate) mod decompress;
mod mapped_file;
mod reader;
mod storage;

pub use checksum::Checksum;
pub(crate) use compression::Compression;
pub use mapped_file::{MappedFile, watch_for_truncation};
pub(crate) use reader::{Reader, c_string, lossy_text, slice};
pub(crate) use storage::Storage;
