//! The GPU code in the program's file, for listing and completing before any of it is loaded.

use std::env;
use std::path::{Path, PathBuf};

use wavetap_object::{Input, Uri};

use super::Interpreter;
use crate::source::Program;
use crate::target::Object;

/// A preview of more would hold up the first command.
const MAX_BYTES: usize = 32 << 20;
/// The objects' addresses are never shown, and need only be apart.
const SPACING: u64 = 1 << 32;

impl Interpreter<'_> {
    /// The code that is loaded, or else the preview. Only names and lines mean anything in that.
    pub(super) fn symbols(&self) -> &Program {
        let loaded = self.session.program();
        if loaded.images().next().is_some() {
            return loaded;
        }
        self.state.unloaded_code.get_or_init(|| {
            let mut program = Program::default();
            program.update(self.session.executable().and_then(|name| objects_in(&locate(&name)?)).unwrap_or_default());
            program
        })
    }
}

/// The file that a shell would run for this name.
fn locate(name: &Path) -> Option<PathBuf> {
    if name.components().count() > 1 {
        return Some(name.into());
    }
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(|path| path.is_file())
}

/// Those for one target, since the others come from the same source.
fn objects_in(file: &Path) -> Option<Vec<Object>> {
    let (mut objects, mut target, mut size) = (Vec::new(), None, 0);
    for entry in Input::open(&Uri::file(file)).ok()?.entries().flatten() {
        if entry.target().is_some() && *target.get_or_insert(entry.target()) == entry.target() {
            size += entry.bytes().len();
            if size > MAX_BYTES {
                return None;
            }
            let base = SPACING * (1 + objects.len() as u64);
            objects.push(Object { uri: entry.uri().to_string(), base, bytes: Ok(entry.bytes().into()) });
        }
    }
    Some(objects)
}
