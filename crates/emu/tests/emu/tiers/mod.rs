//! Compiled code keeps every promise of the interpreter.

mod cache;
mod fuzz;
mod programs;
mod templates;
