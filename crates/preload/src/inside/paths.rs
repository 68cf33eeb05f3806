//! Which paths lead to the virtual GPUs, and what stands for each.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::sync::Mutex;

use wavetap_kfd::{DRM_MAJOR, FIRST_RENDER_MINOR, SystemPath, gpu_of_minor, is_unimplemented_attribute};
use wavetap_runtime::lock;

use super::{Setup, is_active, say};

/// What stands for a path.
pub(crate) enum Virtual {
    Device(Device),
    File(CString),
}

#[derive(Clone, Copy)]
pub(crate) enum Device {
    Kfd,
    /// A DRM node, by its minor number.
    Node(u32),
}

impl Device {
    pub(crate) fn render_node(gpu: u32) -> Self {
        Self::Node(FIRST_RENDER_MINOR + gpu)
    }

    /// The node with this minor number, if it is a virtual GPU's.
    pub(crate) fn node(minor: u32) -> Option<Self> {
        (gpu_of_minor(minor)? < Setup::get()?.config.gpus).then_some(Self::Node(minor))
    }

    /// The major and the minor number.
    pub(crate) fn number(self) -> (u32, u32) {
        match self {
            // Linux gives `/dev/kfd` whichever number is free. This one is set aside for local use.
            Self::Kfd => (240, 0),
            Self::Node(minor) => (DRM_MAJOR, minor),
        }
    }
}

/// `None` for a path that is the host's.
pub(crate) fn classify(path: &str) -> Option<Virtual> {
    match SystemPath::of(path)? {
        SystemPath::Kfd => (is_active() || crate::debugger::is_active()).then_some(Virtual::Device(Device::Kfd)),
        SystemPath::Node(minor) => Device::node(minor).map(Virtual::Device),
        _ => in_tree(path).map(Virtual::File),
    }
}

/// Where the driver's tree has an absolute path.
pub(crate) fn in_tree(path: &str) -> Option<CString> {
    let mut file = Setup::get()?.system_files.clone().into_os_string();
    file.push(path);
    CString::new(file.into_vec()).ok()
}

/// The reverse of [`in_tree`].
pub(crate) fn outside_tree(file: &str) -> Option<&str> {
    file.strip_prefix(Setup::get()?.system_files.to_str()?)
}

/// Names, once, a file that the program is about to open and that the driver ought to have.
pub(crate) fn report_if_missing(path: &str, file: &CStr) {
    static REPORTED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let file = Path::new(OsStr::from_bytes(file.to_bytes()));
    // Programs count nodes and links by opening them until one is missing.
    let is_missing = !file.exists() && file.parent().is_some_and(Path::exists);
    if is_missing && is_unimplemented_attribute(path) && lock(&REPORTED).insert(path.into()) {
        say(format_args!("warning: the virtual driver does not implement the file {}", path.escape_debug()));
    }
}
