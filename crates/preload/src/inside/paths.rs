//! Which paths lead to the virtual GPUs, and what stands for each.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::{fs, io};

use wavetap_isa::Target;
use wavetap_kfd::{
    Config, DRM_MAJOR, FIRST_RENDER_MINOR, SystemPath, depends_on_chip, gpu_of_minor, is_unimplemented_attribute,
    simplified, write_system_files,
};
use wavetap_runtime::lock;

use super::{Setup, configure, is_active, say};
use crate::session::Session;

/// What stands for a path.
pub(crate) enum Virtual {
    Device(Device),
    /// A file of the driver's tree.
    File(CString),
    /// A file of the host's, by another path.
    Host(CString),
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
        (gpu_of_minor(minor)? < CommonFiles::get()?.gpus).then_some(Self::Node(minor))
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
    if let Some(simpler) = simplified(path).filter(|_| is_active()) {
        // The host may lack the directory that a `..` leaves.
        return classify(&simpler).or_else(|| CString::new(simpler).ok().map(Virtual::Host));
    }
    match SystemPath::of(path)? {
        SystemPath::Kfd => is_active().then_some(Virtual::Device(Device::Kfd)),
        SystemPath::Node(minor) => Device::node(minor).map(Virtual::Device),
        _ => in_tree(path).map(Virtual::File),
    }
}

/// The driver's tree for any chip. Listing the machine's devices must not fix the chip, because the program may not
/// have loaded its kernels yet, or may have none.
struct CommonFiles {
    root: PathBuf,
    gpus: u32,
}

impl CommonFiles {
    /// `None` also if the run has ended.
    fn get() -> Option<&'static Self> {
        static FILES: OnceLock<Option<CommonFiles>> = OnceLock::new();
        let new = |session: Session| {
            let config = configure(&session.config().ok()?.settings, Target::from_id("gfx900").ok()?);
            Some(Self { root: write_tree(&session, &config, "any-chip").ok()?, gpus: config.gpus })
        };
        FILES.get_or_init(|| Session::current().and_then(new)).as_ref()
    }
}

/// Writes the tree for `config` under this name, unless another process of the run has, and returns its root.
pub(super) fn write_tree(session: &Session, config: &Config, name: &str) -> io::Result<PathBuf> {
    let root = session.directory().canonicalize()?.join("system").join(name);
    if !root.exists() {
        let draft = tempfile::tempdir_in(session.directory())?;
        write_system_files(config, draft.path())?;
        fs::create_dir_all(session.directory().join("system"))?;
        // Another process may have been quicker.
        fs::rename(draft.path(), &root).or_else(|error| fs::metadata(&root).map(drop).or(Err(error)))?;
    }
    Ok(root)
}

/// Where the driver's tree has an absolute path.
pub(crate) fn in_tree(path: &str) -> Option<CString> {
    let root = if depends_on_chip(path) { &Setup::get()?.system_files } else { &CommonFiles::get()?.root };
    CString::new([root.as_os_str().as_bytes(), path.as_bytes()].concat()).ok()
}

/// The reverse of [`in_tree`].
pub(crate) fn outside_tree(file: &str) -> Option<&str> {
    let from_name = file.strip_prefix(CommonFiles::get()?.root.parent()?.to_str()?)?.strip_prefix('/')?;
    Some(&from_name[from_name.find('/')?..])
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
