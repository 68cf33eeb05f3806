//! `wavetap run` under AMD's own runtime.

pub mod gemm;
pub mod install;
pub mod live;
pub mod outputs;
pub mod planted;
pub mod programs;
pub mod reports;
