//! The instrumenting tools built into wavetap, and their reports.
