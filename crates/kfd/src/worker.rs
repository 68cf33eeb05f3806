//! Threads that run tasks for other threads, and the second process in which a debugger cannot stop the driver.
//!
//! A debugger stops every thread of the program, and then expects the GPU to answer and single waves to step. So the
//! driver's threads belong to another thread group. It shares the program's memory and descriptors, is never traced,
//! and sends no signal when it ends, so the program's `wait` does not see it.
//!
//! The C library can only start threads in the group of the caller. So an ordinary thread makes the group's first
//! thread with `clone`. That thread has no thread-local storage of its own and uses its parent's, which is sound
//! because the parent from then on only waits for it. The first thread can then start all others through the C library.

use std::ffi::{c_int, c_void};
use std::sync::mpsc::{self, Sender};
use std::{io, process, ptr};

use wavetap_runtime::spawn_thread;

use crate::os::{Pages, check};

/// The stack of the second process's first thread, which does nothing but start a worker.
const STACK_BYTES: u64 = 1 << 20;

type Task = Box<dyn FnOnce() + Send>;

/// A thread that runs the tasks that it is sent, in order.
pub(crate) struct Worker(Sender<Task>);

impl Worker {
    pub(crate) fn start(name: &str) -> io::Result<Self> {
        let (sender, tasks) = mpsc::channel::<Task>();
        spawn_thread(name, move || tasks.into_iter().for_each(|task| task()))?;
        Ok(Self(sender))
    }

    /// Starts the thread in a process of its own, to which the threads that its tasks start also belong.
    pub(crate) fn start_in_own_process() -> io::Result<Self> {
        let (report, started) = mpsc::channel();
        spawn_thread("gpu driver", move || {
            let arguments = ChildArguments { program: process::id(), report };
            match clone_process(&arguments) {
                Ok(child) => exit_with_child(child),
                Err(error) => _ = arguments.report.send(Err(error)),
            }
        })?;
        started.recv().map_err(io::Error::other)?
    }

    pub(crate) fn send(&self, task: impl FnOnce() + Send + 'static) {
        self.0.send(Box::new(task)).expect("the thread lasts as long as its sender");
    }

    /// Sends a task and waits for its result.
    pub(crate) fn call<T: Send + 'static>(&self, task: impl FnOnce() -> T + Send + 'static) -> T {
        let (sender, result) = mpsc::sync_channel(1);
        self.send(move || _ = sender.send(task()));
        result.recv().expect("a panic in the task ends the process")
    }
}

/// What the first thread of the second process needs.
struct ChildArguments {
    /// The ID of the program's process.
    program: u32,
    /// Gets the new worker.
    report: Sender<io::Result<Worker>>,
}

/// After this succeeds, the caller must keep `arguments` and leave its thread-local storage alone.
fn clone_process(arguments: &ChildArguments) -> io::Result<c_int> {
    extern "C" fn first_thread(arguments: *mut c_void) -> c_int {
        // SAFETY: the parent keeps its `ChildArguments` while this process lives. The other calls take a C string or no
        // pointer.
        unsafe {
            let ChildArguments { program, report } = &*arguments.cast::<ChildArguments>();
            // This ends the process with its parent thread, which ends when the program exits or calls `exec`.
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            if libc::getppid() as u32 != *program {
                return 0;
            }
            libc::prctl(libc::PR_SET_NAME, c"wavetap-gpu".as_ptr());
            let _ = report.send(Worker::start("gpu ioctls"));
            loop {
                libc::syscall(libc::SYS_ppoll, 0, 0, 0, 0, 0);
            }
        }
    }

    let stack = Pages::new(STACK_BYTES)?;
    let sharing = libc::CLONE_VM | libc::CLONE_FILES | libc::CLONE_FS | libc::CLONE_SYSVSEM | libc::CLONE_UNTRACED;
    let top = (stack.address + STACK_BYTES) as *mut c_void;
    // SAFETY: the stack is never freed, and the caller keeps `arguments`. The child inherits the blocked signals.
    let child = check(unsafe { libc::clone(first_thread, top, sharing, ptr::from_ref(arguments).cast_mut().cast()) })?;
    std::mem::forget(stack);
    Ok(child)
}

const CRASHED: &str = "wavetap: the virtual GPU has crashed on a bad address. This happens when the GPU uses \
                       registered host memory that is no longer mapped, or is partly protected\n";

/// Waits for the driver's process, and then ends the program in the same way. The program would otherwise wait for
/// its GPU for ever.
fn exit_with_child(child: c_int) -> ! {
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
