//! The float settings of a host thread.
//!
//! Results rely on the host rounding to nearest and keeping denormals. But threads inherit their settings, and the
//! emulator can run inside a program that has changed them, as any that is linked with `-ffast-math` does.

/// Gives the thread IEEE 754's default settings while it lives.
pub(super) struct DefaultFloats(Settings);

impl DefaultFloats {
    pub(super) fn set() -> Self {
        Self(exchange(DEFAULT))
    }
}

impl Drop for DefaultFloats {
    fn drop(&mut self) {
        exchange(self.0);
    }
}

/// MXCSR or FPCR.
type Settings = u64;

const DEFAULT: Settings = if cfg!(target_arch = "x86_64") { 0x1f80 } else { 0 };

fn exchange(new: Settings) -> Settings {
    let mut old = DEFAULT;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: both pointers are valid, and `new` is either what Rust assumes or what the thread had before.
    unsafe {
        std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut old, in(reg) &raw const new, options(nostack));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: `new` is either what Rust assumes or what the thread had before.
    unsafe {
        std::arch::asm!("mrs {}, fpcr", "msr fpcr, {}", inout(reg) old, in(reg) new, options(nostack));
    }
    old
}
