//! The command, as a user runs it: one module a subcommand, and in `support` what they share.

mod addr2line;
mod addr2line_binutils;
mod containers;
mod control_characters;
mod damage;
mod dap;
mod debug;
mod debug_scripts;
mod disasm;
mod extract;
mod frame;
mod kernels;
mod launch;
mod ls;
mod memtrace;
mod profile;
mod readelf;
mod report;
mod report_builds;
mod run;
mod source_files;
mod spellings;
mod support;
mod truncation;
mod uri;
mod walkthroughs;
