//! Makes the supervisor transparent: it forwards signals to the program, and ends in the way that the program did.

use std::ffi::{c_int, c_void};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Child, Command, ExitStatus};
use std::sync::atomic::{AtomicI32, Ordering};
use std::{io, mem, ptr};

static CHILD: AtomicI32 = AtomicI32::new(0);

/// The signals that people and job schedulers send. Those that stop a job keep their effect on this process too.
fn forwarded() -> impl Iterator<Item = c_int> {
    use libc::{SIGABRT, SIGALRM, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH, SIGXCPU};
    [SIGHUP, SIGINT, SIGQUIT, SIGABRT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM, SIGCONT, SIGXCPU, SIGWINCH]
        .into_iter()
        .chain(libc::SIGRTMIN()..=libc::SIGRTMAX())
}

extern "C" fn forward(signal: c_int, info: *mut libc::siginfo_t, _context: *mut c_void) {
    let child = CHILD.load(Ordering::Relaxed);
    // SAFETY: the kernel passes a valid `info`, and these calls are safe in a handler.
    unsafe {
        // A terminal's signals come from the kernel and reach the whole job. A hangup can be for its leader alone.
        let child_missed_it = if (*info).si_code > 0 { signal == libc::SIGHUP } else { (*info).si_pid() != child };
        if child_missed_it && child > 0 {
            let errno = *libc::__errno_location();
            libc::kill(child, signal);
            *libc::__errno_location() = errno;
        }
    }
}

/// Starts `program`, which from then on gets this process's signals and does not outlive it.
pub(super) fn spawn(program: &mut Command) -> io::Result<Child> {
    // SAFETY: all zeros are a valid `sigset_t` and `sigaction`, every pointer is to a local, and the closure makes
    // only calls that are safe after `fork`.
    unsafe {
        let (mut held, mut before) = (mem::zeroed(), mem::zeroed());
        forwarded().for_each(|signal| _ = libc::sigaddset(&mut held, signal));
        // A signal that comes before the child has an ID waits until it has one.
        libc::pthread_sigmask(libc::SIG_BLOCK, &held, &mut before);
        // If this is ignored, the kernel discards the child's status.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        program.pre_exec(move || {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
            Ok(())
        });
        let child = program.spawn();
        if let Ok(child) = &child {
            CHILD.store(child.id() as i32, Ordering::Relaxed);
            // Handlers come after the start, so that the program inherits what the caller ignores, as under `nohup`.
            let mut action: libc::sigaction = mem::zeroed();
            (action.sa_sigaction, action.sa_flags) =
                (forward as *const () as usize, libc::SA_SIGINFO | libc::SA_RESTART);
            forwarded().for_each(|signal| _ = libc::sigaction(signal, &action, ptr::null_mut()));
            // One that came while the temporary directories were being made is for the program too.
            wavetap_output::HeldSignals::deliver_pending();
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        child
    }
}

/// Ends this process as another one ended: with the same code, or by the same signal.
pub fn end_like(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal() {
        // SAFETY: the pointers are to locals, and all zeros are an empty set.
        unsafe {
            // The program's core dump must not be overwritten by ours.
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            libc::signal(signal, libc::SIG_DFL);
            libc::pthread_sigmask(libc::SIG_SETMASK, &mem::zeroed(), ptr::null_mut());
            libc::raise(signal);
        }
    }
    // A container's first process is immune to its own signals.
    process::exit(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)))
}
