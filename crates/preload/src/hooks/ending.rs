//! Hooks on `_exit` and `_Exit`, which run no exit handlers and so would lose the tools' results. Python's worker
//! processes end that way.

use std::ffi::c_int;

use crate::exit::exit_immediately;

#[unsafe(export_name = "wavetap_hook__exit")]
extern "C" fn exit(status: c_int) -> ! {
    wavetap_live::flush_at_immediate_exit(status);
    exit_immediately(status)
}

#[unsafe(export_name = "wavetap_hook__Exit")]
extern "C" fn exit_of_c99(status: c_int) -> ! {
    exit(status)
}
