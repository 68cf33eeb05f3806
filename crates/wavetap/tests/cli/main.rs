//! The command, as a user runs it: one module a subcommand, and in `support` what they share.

mod frame;
mod run;
mod support;
