//! Looks inside, instruments and runs AMD GPU programs, with or without the GPU.

fn main() {}
