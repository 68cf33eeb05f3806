//! Raw bytes, before any format is known: mapping a file, reading numbers and strings, decompressing, and checksums.

mod checksum;
pub(crate) mod decompress;
mod mapped_file;
mod reader;

pub use checksum::Checksum;
pub use mapped_file::{MappedFile, watch_for_truncation};
pub(crate) use reader::{Reader, c_string, lossy_text, slice};
