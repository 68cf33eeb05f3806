//! Containers, code objects, metadata and debug information.

#![no_main]

#[allow(dead_code)]
#[path = "../../crates/object/tests/object/exercise.rs"]
mod exercise;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    exercise::file(bytes);
});
