//! Finding all of a program's processes. It stays in the caller's process group, so that job control works.

use std::collections::HashSet;
use std::fmt::Display;
use std::os::unix::process::ExitStatusExt;
use std::process::{self, ExitStatus};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use wavetap_output::FileId;

/// Makes this process the parent of any descendant that loses its own, so that [`kill_all`] still finds it.
pub(super) fn adopt_orphans() {
    // SAFETY: the call takes no pointer.
    unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1) };
}

/// Waits for the child `pid`, and meanwhile for adopted ones, which would otherwise stay as zombies.
pub(super) fn reap_until(pid: u32) -> io::Result<ExitStatus> {
    loop {
        let mut status = 0;
        // SAFETY: `status` is writable.
        match unsafe { libc::wait(&mut status) } {
            -1 if io::Error::last_os_error().kind() != io::ErrorKind::Interrupted => {
                return Err(io::Error::last_os_error());
            }
            ended if ended == pid as i32 => return Ok(ExitStatus::from_raw(status)),
            _ => {}
        }
    }
}

/// Waits for a process that is about to end, if it has become a child of this one.
pub(super) fn reap_if_adopted(pid: u32) {
    // SAFETY: the status may be null.
    unsafe { libc::waitpid(pid as i32, std::ptr::null_mut(), 0) };
}

/// The parent of a process that has not ended.
fn parent(pid: u32) -> Option<u32> {
    let status = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The state and the parent follow the name, which can hold anything.
    let mut fields = str::from_utf8(status.rsplit(|&byte| byte == b')').next()?).ok()?.split_whitespace();
    fields.next().filter(|&state| state != "Z").and(fields.next())?.parse().ok()
}

pub(super) fn is_running(pid: u32) -> bool {
    parent(pid).is_some()
}

/// Kills every descendant of this process. A nested `wavetap run` or `debug` loses only its program at first, and gets
/// `grace` to save its results and remove its temporary directories.
pub(super) fn kill_all(grace: Duration) {
    let executable = |process: &dyn Display| FileId::of(format!("/proc/{process}/exe").as_ref());
    let nested = kill_all_but(|pid| executable(&pid).is_some_and(|file| Some(file) == executable(&"self")));
    let start = Instant::now();
    while start.elapsed() < grace && nested.iter().any(|&pid| is_running(pid)) {
        thread::sleep(Duration::from_millis(5));
    }
    kill_all_but(|_| false);
}

/// Kills parents first, so that no script goes on to its next command. Returns the spared processes that had children.
fn kill_all_but(is_spared: impl Fn(u32) -> bool) -> HashSet<u32> {
    let (mut family, mut spared, mut parents) = (HashSet::from([process::id()]), HashSet::new(), HashSet::new());
    loop {
        let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = processes.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let with_parent = pids.filter(|pid| !family.contains(pid)).filter_map(|pid| Some((pid, parent(pid)?)));
        let next: Vec<(u32, u32)> = with_parent.filter(|(_, parent)| family.contains(parent)).collect();
        if next.is_empty() {
            return &spared & &parents;
        }
        for (pid, parent) in next {
            if is_spared(pid) {
                spared.insert(pid);
            } else {
                // SAFETY: the call takes no pointer.
                unsafe { libc::kill(pid as i32, libc::SIGKILL) };
            }
            family.insert(pid);
            parents.insert(parent);
        }
    }
}
