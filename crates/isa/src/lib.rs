//! AMD GPU targets and instructions: decode, encode, print and analyse.
//!
//! A [`Target`] names a GPU. An [`Isa`] decodes its code into [`Inst`] values, which print as llvm-objdump does and
//! know their registers, control flow and memory access. [`Isa::build`] goes the other way.
//!
//! Every fact about an instruction stands once, in the text files of this crate's `description` folder. The build
//! turns them into arrays, and the modules here are readers of those arrays.

mod code;
mod decode;
mod effects;
mod encode;
pub mod hazard;
mod image;
mod inst;
mod isa;
mod modifier;
mod op;
mod operand;
mod register;
mod tables;
mod target;
mod text;
mod variable;

pub use decode::DecodeError;
pub use effects::{Access, Class, Counter, Counters, Direction, Flow, Space, Waits};
pub use encode::{Builder, EncodeError, UnusedBits};
pub use inst::{Encoding, Extension, Inst};
pub use isa::{Isa, UnsupportedChip};
pub use modifier::Modifier;
pub use op::Op;
pub use operand::{InlineFloat, Operand, Role, Special, Type};
pub use register::{Reg, RegSet, Regs};
pub use target::{Chip, Generation, Setting, Target, TargetError, WaveSize};
