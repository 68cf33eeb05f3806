//! Finds the bytes of a code object that a live process has loaded.

use std::collections::BTreeSet;
use std::os::unix::fs::FileExt;

use super::Process;
use crate::container::is_gpu_elf;
use crate::{CodeObject, Error, Input, Result, Uri};

impl Process {
    /// Opens the code object that the loader lists with `uri` and `load_address`.
    /// [`Input::uri`] says where it was found.
    ///
    /// A URI only says where an object came from, so its bytes are compared with the loaded code. The file may have
    /// been replaced or deleted since. For an object in a static buffer, ROCr names the program's file, which never
    /// held the object. In those cases the object is looked for in the process's memory, wherever that file offset is
    /// mapped.
    pub fn open_loaded(self, uri: &str, load_address: u64) -> Result<Input> {
        let uri: Uri = uri.parse()?;
        let open = |uri: &Uri| {
            let input = Input::read(uri)?;
            // The loader writes into the code of objects before version 3, so they cannot be compared.
            let is_loaded = CodeObject::parse(input.bytes()).is_ok_and(|object| {
                object.version().is_some_and(|version| version < 3)
                    || self.has_loaded(object.elf(), load_address).unwrap_or(false)
            });
            if is_loaded { Ok(input) } else { Err(Error::Invalid("it has changed since the program loaded it".into())) }
        };
        open(&uri).or_else(|error| {
            self.candidates_in_memory(&uri)?.iter().find_map(|candidate| open(candidate).ok()).ok_or(error)
        })
    }

    /// The addresses at which the file offset of `uri` is mapped, in any file, and which start like a code object.
    ///
    /// Paths are not compared, since the file may have been renamed or reached through a link. Neither are the ends of
    /// mappings, since `.bss` carries on where a mapping of its file stops.
    fn candidates_in_memory(self, uri: &Uri) -> Result<Vec<Uri>> {
        if uri.path().is_none() {
            return Ok(Vec::new());
        }
        let (span, memory) = (uri.spans().first().copied().unwrap_or_default(), self.memory()?);
        let addresses = self
            .mappings()?
            .into_iter()
            .filter_map(|mapping| mapping.range.start.checked_add(span.offset.checked_sub(mapping.file?.1)?));
        let starts_like_gpu_code = |&address: &u64| {
            let mut header = [0; 20];
            memory.read_exact_at(&mut header, address).is_ok() && is_gpu_elf(&header)
        };
        let size = span.size.map_or(String::new(), |size| format!("&size={size}"));
        let candidate = |address| format!("memory://{}#offset={address:#x}{size}", self.0).parse();
        addresses.collect::<BTreeSet<_>>().into_iter().filter(starts_like_gpu_code).map(candidate).collect()
    }
}
