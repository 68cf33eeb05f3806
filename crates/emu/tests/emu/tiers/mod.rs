//! Compiled code keeps every promise of the interpreter.

mod awkward;
mod cache;
mod fuzz;
mod programs;
mod templates;
