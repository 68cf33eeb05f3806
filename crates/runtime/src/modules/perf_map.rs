//! Tells Linux's `perf` which guest code the emulator's host code stands for.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;

use wavetap_object::demangle;

use super::{Module, Modules};

/// Whether the user has asked for names, with `WAVETAP_PERF_MAP=1`.
pub fn wants_perf_map() -> bool {
    std::env::var_os("WAVETAP_PERF_MAP").is_some_and(|value| value == "1")
}

impl Modules {
    /// Adds a line to this process's perf map for the host code of the block at `pc`. A profile without names is no
    /// reason to stop the program, so errors are ignored.
    pub fn add_to_perf_map(&self, pc: u64, host_code: Range<usize>) {
        let name = self.containing(pc).and_then(|Module { base, code }| {
            let function = code.object().functions().ok()?.into_iter().find(|it| it.range().contains(&(pc - base)))?;
            Some(format!("{}+{:#x}", demangle(&function.name).escape_debug(), pc - base - function.range().start))
        });
        let name = name.unwrap_or_else(|| format!("{pc:#x}"));
        let line = format!("{:x} {:x} gpu:{name}\n", host_code.start, host_code.len());
        // `perf` looks only here, whatever `TMPDIR` says. Another user could have left a link in this place.
        let path = format!("/tmp/perf-{}.map", std::process::id());
        let file = File::options().append(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW).open(path);
        _ = file.and_then(|mut file| file.write_all(line.as_bytes()));
    }
}
