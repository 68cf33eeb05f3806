//! The code that the tools put into a kernel.

pub(crate) mod counting;
pub(crate) mod memtrace;

use wavetap_isa::{Isa, Op, Reg, Regs, WaveSize};

/// Of an operation's forms for 32 and 64 bits, the one that works on a lane mask.
fn for_lanes(isa: Isa, [narrow, wide]: [Op; 2]) -> Op {
    if isa.wave_size() == WaveSize::Wave32 { narrow } else { wide }
}

fn halves(pair: Regs) -> [Reg; 2] {
    [pair.first, pair.iter().last().unwrap_or(pair.first)]
}
