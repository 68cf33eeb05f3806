//! The temporary directory that the command shares with all processes of the program.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use wavetap_output::{FileId, run_directory};

use super::instrumentation::{Buffer, Instrumentation};
use super::journal::Journal;

/// The environment variable that names the directory. Where it is not set, the tools do nothing.
pub(crate) const DIRECTORY_VARIABLE: &str = "WAVETAP_TOOLS";

pub(crate) struct SharedDirectory(pub PathBuf);

impl SharedDirectory {
    /// The directory of the `wavetap run` that this process runs under.
    pub fn of_this_process() -> Option<Self> {
        std::env::var_os(DIRECTORY_VARIABLE).map(|path| Self(path.into()))
    }

    /// Leaves `instrumentation` for the hooks in `library` to carry out.
    pub fn prepare(&self, instrumentation: &Instrumentation, library: &Path) -> io::Result<()> {
        for (index, setting) in instrumentation.settings.iter().enumerate() {
            setting.buffers.iter().try_for_each(|buffer| fs::write(self.data_of(index, buffer), &buffer.data))?;
        }
        fs::create_dir(self.0.join("processes"))?;
        fs::write(self.0.join("instrumentation"), serde_json::to_vec(instrumentation)?)?;
        symlink(std::path::absolute(library)?, self.0.join("library"))
    }

    /// Whether the directory was prepared for another file than `library`. A process that runs under two different
    /// wavetap executables has the hooks of both, and only one of them must act.
    pub fn is_for_another(&self, library: &Path) -> bool {
        FileId::of(library).zip(FileId::of(&self.0.join("library"))).is_some_and(|(own, wanted)| own != wanted)
    }

    pub fn instrumentation(&self) -> io::Result<Instrumentation> {
        Ok(serde_json::from_slice(&fs::read(self.0.join("instrumentation"))?)?)
    }

    /// The file that holds [`Buffer::data`] for the setting with this index.
    pub fn data_of(&self, setting: usize, buffer: &Buffer) -> PathBuf {
        self.0.join(format!("data-{setting}-{}", buffer.offset))
    }

    /// Takes the lock with this name, which all processes share, until the result is dropped.
    pub fn lock(&self, name: &str) -> io::Result<impl Drop + use<>> {
        struct Guard(File);
        impl Drop for Guard {
            // Closing is not enough: a child that was forked meanwhile has the same open file.
            fn drop(&mut self) {
                _ = self.0.unlock();
            }
        }
        let file = File::create(self.0.join(name))?;
        file.lock().map(|()| Guard(file))
    }

    /// Whether no process has called this with the same message before.
    pub fn is_first_to_print(&self, message: &str) -> bool {
        let mut hasher = DefaultHasher::new();
        message.hash(&mut hasher);
        let created = File::create_new(self.0.join(format!("printed-{:x}", hasher.finish())));
        !created.is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists)
    }

    pub fn add_journal(&self) -> io::Result<Journal> {
        Journal::create_in(&self.0.join("processes")).inspect_err(|_| run_directory::mark_incomplete(&self.0))
    }

    pub fn journals(&self) -> io::Result<Vec<Journal>> {
        fs::read_dir(self.0.join("processes"))?.map(|entry| Ok(Journal::at(entry?.path()))).collect()
    }
}
