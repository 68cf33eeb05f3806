//! The emulator through its public interface.

mod buffer_formats;
mod buffers;
mod builtins;
mod captures;
mod debug;
mod dispatch;
mod gpu;
mod host;
mod loader;
mod operations;
mod progress;
mod strict;
mod tiers;
mod wild;
