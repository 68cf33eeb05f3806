//! Building test programs with clang.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::cache::cached;
use crate::{Run, cache_dir, llvm};

/// One run of clang. The result is cached under a hash of all that went in, so a second run costs nothing.
///
/// ```
/// # use wavetap_testkit::Compile;
/// let source = "__attribute__((amdgpu_kernel)) void one(int *out) { *out = 1; }";
/// let object = Compile::c(source).gpu("gfx90a:xnack-").flags(["-O2", "-g"]).bytes();
/// assert!(object.starts_with(b"\x7fELF"));
/// ```
#[derive(Clone, Debug, Hash)]
#[must_use]
pub struct Compile {
    compiler: String,
    /// Names and contents. The first is compiled.
    files: Vec<(String, Vec<u8>)>,
    flags: Vec<String>,
}

impl Compile {
    /// Compiles `source` under the file name `name`, whose extension picks the language.
    /// Without [`Compile::gpu`], the result is an executable for the host.
    pub fn named(name: &str, source: impl AsRef<[u8]>) -> Self {
        Self { compiler: "clang-22".into(), files: Vec::new(), flags: Vec::new() }.with_file(name, source)
    }

    /// Compiles C, as `source.c`.
    pub fn c(source: impl AsRef<[u8]>) -> Self {
        Self::named("source.c", source)
    }

    /// Compiles HIP, as `source.hip`, with no ROCm headers or libraries.
    pub fn hip(source: impl AsRef<[u8]>) -> Self {
        Self::named("source.hip", source).flags(["-nogpuinc", "-nogpulib"])
    }

    /// Assembles `source.s`.
    pub fn assembly(source: impl AsRef<[u8]>) -> Self {
        Self::named("source.s", source).flags(["-Wno-unused-command-line-argument"])
    }

    /// Compiles a copy of the file at `path`. Headers beside it need [`Compile::with_file`].
    #[track_caller]
    pub fn file(path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        let source = fs::read(path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()));
        Self::named(&path.file_name().expect("a file has a name").to_string_lossy(), source)
    }

    /// Makes a linked code object for a target ID, such as `gfx942` or `gfx90a:xnack-`.
    /// For a bundle or a host file from HIP, pass `--offload-arch` to [`Compile::flags`] instead.
    pub fn gpu(self, target: &str) -> Self {
        if self.files[0].0.ends_with(".hip") {
            self.flags([&format!("--offload-arch={target}"), "--offload-device-only", "--no-gpu-bundle-output"])
        } else {
            self.flags(["--target=amdgcn-amd-amdhsa", &format!("-mcpu={target}"), "-nogpulib", "-nostdlib"])
        }
    }

    /// Picks the wave size, 32 or 64, where the target has both.
    pub fn wave_size(self, lanes: u32) -> Self {
        self.flags((lanes == 64).then_some("-mwavefrontsize64"))
    }

    /// Adds arguments for clang, after the source file. It runs in the directory that holds the files.
    pub fn flags<S: AsRef<str>>(mut self, flags: impl IntoIterator<Item = S>) -> Self {
        self.flags.extend(flags.into_iter().map(|flag| flag.as_ref().to_owned()));
        self
    }

    /// Puts another file beside the source: a header, or an input that [`Compile::flags`] names.
    pub fn with_file(mut self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        self.files.push((name.to_owned(), contents.as_ref().to_owned()));
        self
    }

    /// Uses another compiler than `clang-22`, such as `clang-19` for targets that have since been dropped.
    pub fn compiler(mut self, program: &str) -> Self {
        program.clone_into(&mut self.compiler);
        self
    }

    /// The output's path in the cache, beside its sources. Tests share it, so none may change it.
    #[track_caller]
    pub fn path(&self) -> PathBuf {
        static VERSION: LazyLock<Vec<u8>> = LazyLock::new(|| llvm("llvm-config").arg("--version").bytes());
        let mut hasher = DefaultHasher::new();
        (self, &*VERSION).hash(&mut hasher);
        let entry = format!("compiled/{:016x}", hasher.finish());
        let directory = cached(&entry, |directory| {
            for (name, contents) in &self.files {
                fs::write(directory.join(name), contents).expect("the cache is writable");
            }
            Command::new(&self.compiler)
                .current_dir(directory)
                .args([&self.files[0].0, "-o", "output"])
                // Debug information names the directory where the sources will stay.
                .arg(format!("-fdebug-compilation-dir={}", cache_dir().join(&entry).display()))
                .args(&self.flags)
                .bytes();
        });
        directory.join("output")
    }

    /// The output's contents.
    #[track_caller]
    pub fn bytes(&self) -> Vec<u8> {
        fs::read(self.path()).expect("clang wrote its output")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_language_gives_a_code_object_for_the_target() {
        for compile in [
            Compile::c("__attribute__((amdgpu_kernel)) void k(void) {}"),
            Compile::hip("__attribute__((global)) void k() {}"),
            Compile::assembly("k: s_endpgm"),
        ] {
            let header = llvm("llvm-readelf").arg("--file-header").arg(compile.gpu("gfx90a:xnack-").path()).text();
            assert!(header.contains("DYN") && header.contains("gfx90a, xnack-"), "{header}");
        }
    }

    #[test]
    fn a_changed_header_is_compiled_again() {
        for status in [3, 4] {
            let program = Compile::c("#include \"status.h\"\nint main(void) { return STATUS; }")
                .with_file("status.h", format!("#define STATUS {status}"));
            assert_eq!(Command::new(program.path()).outcome().status.code(), Some(status));
        }
    }
}
