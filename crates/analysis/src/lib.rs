//! Control flow, data flow and liveness of AMD GPU machine code, for every target that `wavetap-isa` decodes.
//!
//! A [`Walker`] follows control from one entry address and builds a [`ControlFlowGraph`]. It reads its bytes through
//! the trait [`CodeSource`], so the code can be in a file or in the memory of a running program. On a graph,
//! [`dataflow`] solves any forward or backward problem, and [`Liveness`] tells which registers may still be read.
//!
//! For a whole code object, [`Program`] builds the graph of each [`Function`] in parallel, links calls to their
//! callees, and follows liveness across calls.
//!
//! This example analyses a loop for which there is no file:
//!
//! ```
//! use wavetap_analysis::{CodeSlice, Edge, Liveness, Walker};
//! use wavetap_isa::{Chip, Isa, Reg, WaveSize};
//!
//! let words: [u32; 5] = [
//!     0xbe80_0085, //        s_mov_b32 s0, 5
//!     0x8080_8100, // again: s_sub_u32 s0, s0, 1
//!     0xbf07_8000, //        s_cmp_lg_u32 s0, 0
//!     0xbf85_fffd, //        s_cbranch_scc1 again
//!     0xbf81_0000, //        s_endpgm
//! ];
//! let code = CodeSlice { address: 0x1000, bytes: &words.map(u32::to_le_bytes).concat() };
//! let isa = Isa::new(Chip::from_name("gfx90a").unwrap(), WaveSize::Wave64)?;
//!
//! let graph = Walker::new(isa, 0x1000).walk(&code);
//! assert_eq!(graph.blocks().len(), 3);
//! assert_eq!(graph.blocks()[1].taken, Some(Edge::Block(1)));
//!
//! let liveness = Liveness::of_region(&graph);
//! assert!(!liveness.before(0).active.contains(Reg::Sgpr(0)));
//! assert!(liveness.before(1).active.contains(Reg::Sgpr(0)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod addresses;
pub mod convention;
pub mod dataflow;
mod effect;
mod effect_table;
mod graph;
mod liveness;
mod modes;
mod program;
pub mod registers;
mod source;
#[cfg(test)]
mod tests;
mod walker;

pub use effect::{Effect, EffectSummary, ExecChange};
pub use effect_table::InstructionKey;
pub use graph::{Block, CallSite, ControlFlowGraph, Edge, FunctionId, Instruction};
pub use liveness::{BlockLiveness, Live, Liveness};
pub use modes::{Indexing, Modes};
pub use program::{Error, Function, InstructionMap, Program, ReferenceCache, ReferenceFinder};
pub use source::{CodeSlice, CodeSource, Relocation};
pub use walker::Walker;
