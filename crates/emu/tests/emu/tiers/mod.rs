//! Compiled code keeps every promise of the interpreter.

mod fuzz;
mod programs;
mod templates;
