//! `wavetap run` under AMD's own runtime.

mod fixture;
pub mod frameworks;
pub mod gemm;
pub mod install;
pub mod live;
mod llama;
pub mod outputs;
pub mod planted;
pub mod programs;
pub mod reports;
pub mod rocr_tests;
mod sharing;
