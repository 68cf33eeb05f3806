//! The `wavetap` command.

fn main() -> std::process::ExitCode {
    wavetap::main()
}
