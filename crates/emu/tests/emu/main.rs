//! The emulator through its public interface.

mod dispatch;
mod gpu;
mod host;
mod loader;
mod progress;
mod tiers;
mod wild;
