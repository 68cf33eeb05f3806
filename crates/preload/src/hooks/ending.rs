//! Hooks on the end of a process. `_exit` and `_Exit` run no exit handlers, and so would lose the tools' results.
//! Python's worker processes end that way.

use std::ffi::{c_int, c_void};

use super::hooks;
use crate::exit::exit_immediately;
use crate::inside::{Buffers, Process};

#[unsafe(export_name = "wavetap_hook__exit")]
extern "C" fn exit(status: c_int) -> ! {
    wavetap_live::flush_at_immediate_exit(status);
    leave_shared_memory(status);
    exit_immediately(status)
}

#[unsafe(export_name = "wavetap_hook__Exit")]
extern "C" fn exit_of_c99(status: c_int) -> ! {
    exit(status)
}

hooks! {
    fn quick_exit(status: c_int) -> () {
        leave_shared_memory(status);
        quick_exit(status)
    }
}

fn leave_shared_memory(status: c_int) {
    Process::current().filter(|_| status == 0).inspect(|process| process.driver().leave());
}

/// Has `finish` run after every destructor of the program and of its libraries. The dynamic loader calls this before
/// those of the libraries, but libc runs a handler that is added now only once the loader is done.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = {
    extern "C" fn finish(status: c_int, _: *mut c_void) {
        Buffers::get().inspect(|buffers| buffers.report_leaks());
        leave_shared_memory(status);
    }
    extern "C" fn add_handler() {
        unsafe extern "C" {
            fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
        }
        if Process::current().is_some() {
            // SAFETY: the handler stays valid, since this library is never unloaded.
            unsafe { on_exit(finish, std::ptr::null_mut()) };
        }
    }
    add_handler
};
