//! The ELF notes in which an instrumented object describes itself.

use wavetap_object::CodeObject;
use wavetap_object::write::Draft;

use crate::error::Result;

const OWNER: &str = "wavetap";
const SECTION: &str = ".note.wavetap";

/// A note of the owner `wavetap`. In the file, its data follows its version as a little-endian word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Note<'a> {
    /// What it describes. Numbers below 256 belong to wavetap's own probes and tools.
    pub kind: u32,
    /// The version of the format of `data`.
    pub version: u32,
    /// Its contents.
    pub data: &'a [u8],
}

impl<'a> Note<'a> {
    /// The object's first note of this kind.
    pub fn find(object: &CodeObject<'a>, kind: u32) -> Result<Option<Self>> {
        let mut notes = object.notes()?.into_iter().filter(|note| note.owner == OWNER && note.kind.0 == kind);
        Ok(notes.find_map(|note| {
            let (version, data) = note.data.split_first_chunk()?;
            Some(Self { kind, version: u32::from_le_bytes(*version), data })
        }))
    }

    pub(crate) fn add_to(&self, draft: &mut Draft<'_>) {
        draft.add_note(SECTION, OWNER, self.kind, &[&self.version.to_le_bytes(), self.data].concat());
    }
}
