//! The `wavetap` command.

/// The path of the dynamic loader. `build.rs` links this executable as a shared library, and the linker adds that path
/// only to programs.
#[cfg(preloadable)]
#[used]
#[unsafe(link_section = ".interp")]
static INTERPRETER: [u8; include_bytes!(concat!(env!("OUT_DIR"), "/interpreter")).len()] =
    *include_bytes!(concat!(env!("OUT_DIR"), "/interpreter"));

fn main() -> std::process::ExitCode {
    wavetap::main()
}
