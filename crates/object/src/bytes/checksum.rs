//! MD5 digests, which DWARF 5 records for source files.

use std::fmt;

use md5::{Digest, Md5};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The MD5 digest of some bytes. It is displayed and serialised in hex, as `md5sum` prints it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Checksum([u8; 16]);

impl Checksum {
    /// Computes the digest of `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        Self(Md5::digest(bytes).into())
    }

    /// The checksum that a DWARF line table records for one of its files, if any.
    pub fn recorded<R: gimli::Reader>(table: &gimli::LineProgramHeader<R>, file: &gimli::FileEntry<R>) -> Option<Self> {
        // A table has checksums for all its files or for none, so a compiler writes zeros for those that it lacks.
        Some(Self(*file.md5())).filter(|checksum| table.file_has_md5() && checksum.0 != [0; 16])
    }

    /// The 16 bytes of the digest.
    pub fn to_bytes(self) -> [u8; 16] {
        self.0
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl Serialize for Checksum {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Checksum {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        hex::FromHex::from_hex(String::deserialize(deserializer)?).map(Self).map_err(serde::de::Error::custom)
    }
}
