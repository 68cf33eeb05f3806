//! Analyses and rewrites AMD GPU code objects.

pub mod analysis;
mod error;
mod registers;

pub use error::{Error, Result};
