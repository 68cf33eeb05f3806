//! The command, as a user runs it.

mod run;
