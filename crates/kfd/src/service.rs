//! Threads that do errands for others, and the process in which the driver stays out of a debugger's reach.
//!
//! A debugger stops every thread of the program, and then expects the GPU to answer and single waves to step. So the
//! driver's threads belong to another thread group. It shares the program's memory and descriptors, is never traced,
//! and sends no signal when it ends, so the program's `wait` does not see it.
//!
//! The C library can only start threads in the group of the caller. So one ordinary thread clones the group's first
//! thread, lends it its own thread-local storage, and does nothing more but wait for it.

use std::ffi::{c_int, c_void};
use std::sync::mpsc::{self, Sender};
use std::{io, process, ptr};

use crate::os::{Pages, check, spawn_thread};

/// The first thread only starts the second.
const STACK_BYTES: u64 = 1 << 20;

type Errand = Box<dyn FnOnce() + Send>;

/// A thread that runs what it is sent, in order.
pub(crate) struct Errands(Sender<Errand>);

impl Errands {
    pub(crate) fn start(name: &str) -> io::Result<Self> {
        let (sender, errands) = mpsc::channel::<Errand>();
        spawn_thread(name, move || errands.into_iter().for_each(|errand| errand()))?;
        Ok(Self(sender))
    }

    /// Starts the thread in a process of its own, to which the threads that its errands start also belong.
    pub(crate) fn start_apart() -> io::Result<Self> {
        let (report, started) = mpsc::channel();
        spawn_thread("gpu driver", move || {
            let birth = Birth { program: process::id(), report };
            match clone_process(&birth) {
                Ok(child) => share_fate_of(child),
                Err(error) => _ = birth.report.send(Err(error)),
            }
        })?;
        started.recv().map_err(io::Error::other)?
    }

    pub(crate) fn send(&self, errand: impl FnOnce() + Send + 'static) {
        self.0.send(Box::new(errand)).expect("the thread lasts as long as its sender");
    }

    /// Waits for the result.
    pub(crate) fn call<T: Send + 'static>(&self, errand: impl FnOnce() -> T + Send + 'static) -> T {
        let (sender, result) = mpsc::sync_channel(1);
        self.send(move || _ = sender.send(errand()));
        result.recv().expect("a panic in the errand ends the process")
    }
}

struct Birth {
    program: u32,
    report: Sender<io::Result<Errands>>,
}

/// After this succeeds, the caller must keep `birth` and leave its thread-local storage alone.
fn clone_process(birth: &Birth) -> io::Result<c_int> {
    extern "C" fn first_thread(birth: *mut c_void) -> c_int {
        // SAFETY: the parent keeps its `Birth` while this process lives. The other calls take a C string or no pointer.
        unsafe {
            let Birth { program, report } = &*birth.cast::<Birth>();
            // The parent is the lending thread, which ends when the program exits or calls `exec`.
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            if libc::getppid() as u32 != *program {
                return 0;
            }
            libc::prctl(libc::PR_SET_NAME, c"wavetap-gpu".as_ptr());
            let _ = report.send(Errands::start("gpu ioctls"));
            loop {
                libc::syscall(libc::SYS_ppoll, 0, 0, 0, 0, 0);
            }
        }
    }

    let stack = Pages::new(STACK_BYTES)?;
    let sharing = libc::CLONE_VM | libc::CLONE_FILES | libc::CLONE_FS | libc::CLONE_SYSVSEM | libc::CLONE_UNTRACED;
    let top = (stack.address + STACK_BYTES) as *mut c_void;
    // SAFETY: the stack is never freed, and the caller keeps `birth`. The child inherits the blocked signals.
    let child = check(unsafe { libc::clone(first_thread, top, sharing, ptr::from_ref(birth).cast_mut().cast()) })?;
    std::mem::forget(stack);
    Ok(child)
}

const CRASHED: &str = "wavetap: the virtual GPU has crashed on a bad address. This happens when the GPU uses \
                       registered host memory that is no longer mapped, or is partly protected\n";

/// Waits for the driver's process, and ends the program as that ended: it would otherwise wait for its GPU for ever.
fn share_fate_of(child: c_int) -> ! {
    let mut status = 0;
    // SAFETY: the pointers are to locals or null, and all zeros are an empty set. The bare system call, unlike
    // `waitpid`, changes no state of the thread.
    unsafe {
        while libc::syscall(libc::SYS_wait4, child, &raw mut status, libc::__WALL, 0) == -1 {
            if *libc::__errno_location() == libc::ECHILD {
                libc::abort();
            }
        }
        if libc::WIFSIGNALED(status) {
            if [libc::SIGSEGV, libc::SIGBUS].contains(&libc::WTERMSIG(status)) {
                libc::syscall(libc::SYS_write, libc::STDERR_FILENO, CRASHED.as_ptr(), CRASHED.len());
            }
            libc::signal(libc::WTERMSIG(status), libc::SIG_DFL);
            libc::pthread_sigmask(libc::SIG_SETMASK, &std::mem::zeroed(), ptr::null_mut());
            libc::raise(libc::WTERMSIG(status));
        }
        libc::syscall(libc::SYS_exit_group, libc::WEXITSTATUS(status));
        libc::abort()
    }
}
