//! Reads the GPU code in the program's file, so that `list` and completion work before any code is loaded.

use std::env;
use std::path::{Path, PathBuf};

use wavetap_object::{Input, Uri};

use super::Interpreter;
use crate::source::Program;
use crate::target::Object;

/// Reading more code than this would delay the first command, so none is read then.
const MAX_BYTES: usize = 32 << 20;
/// The distance between the objects' made-up addresses. Those are never shown, and only must not overlap.
const SPACING: u64 = 1 << 32;

impl Interpreter<'_> {
    /// The loaded code, or else the code in the program's file. In the latter only names and lines are meaningful.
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

/// The file's code objects for one GPU. Those for other GPUs come from the same source, and would add nothing.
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
