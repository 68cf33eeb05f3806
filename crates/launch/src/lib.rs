//! Runs one AMD GPU kernel on the emulator, with no ROCm.
