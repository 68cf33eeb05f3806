//! Emits the GPU instructions that the tools insert into a kernel.

pub(crate) mod counting;
pub(crate) mod memtrace;

use wavetap_isa::{Isa, Op, Reg, Regs, WaveSize};

/// Picks the 32-bit or the 64-bit form of an operation, whichever is as wide as a lane mask.
fn for_lanes(isa: Isa, [narrow, wide]: [Op; 2]) -> Op {
    if isa.wave_size() == WaveSize::Wave32 { narrow } else { wide }
}

fn halves(pair: Regs) -> [Reg; 2] {
    [pair.first, pair.iter().last().unwrap_or(pair.first)]
}
