//! Probes in compiled and shipped code, and under AMD's runtime.

pub mod everywhere;
pub mod libraries;
pub mod runtime;
