//! The emulator through its public interface.
#![expect(clippy::disallowed_methods, reason = "picking cases by name keeps them independent of the facts under test")]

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
mod tearing;
mod tiers;
mod wild;
