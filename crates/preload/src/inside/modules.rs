//! The code objects that AMD's runtime has loaded in this process.

use std::process;
use std::sync::Arc;

use wavetap_live::Image;
use wavetap_object::{LoadedObject, Process};
use wavetap_runtime::modules::{Code, Modules};

/// The modules that are loaded now. This reads the list that ROCr's loader keeps for debuggers, which is slow.
pub(super) fn loaded() -> Modules {
    let mut modules = Modules::default();
    for object in Process::new(process::id()).code_objects().ok().flatten().unwrap_or_default() {
        modules.add_lazily(object.load_address, move || read(&object));
    }
    modules
}

fn read(loaded: &LoadedObject) -> Option<Code> {
    if let Some(image) = Image::at(loaded.load_address)
        && let Some(bytes) = image.bytes()
    {
        return Code::new(image.uri(), bytes).ok();
    }
    // A runtime that loads no tools has not shown the object to our hooks, so its URI is all that there is.
    let input = Process::new(process::id()).open_loaded(&loaded.uri, loaded.load_address).ok()?;
    Code::new(&loaded.uri, Arc::new(input.bytes().to_vec())).ok()
}
