//! The `wavetap` command.

/// `build.rs` links this as a shared library, which the linker gives no interpreter.
#[cfg(preloadable)]
#[used]
#[unsafe(link_section = ".interp")]
static INTERPRETER: [u8; include_bytes!(concat!(env!("OUT_DIR"), "/interpreter")).len()] =
    *include_bytes!(concat!(env!("OUT_DIR"), "/interpreter"));

fn main() -> std::process::ExitCode {
    wavetap::main()
}
