//! AMD GPU targets and instructions: decode, encode, print and analyse.
//!
//! A [`Target`] names a GPU. An [`Isa`] decodes its code into [`Inst`] values, which print as llvm-objdump does and
//! know their registers, control flow and memory access. [`Isa::build`] goes the other way.
//!
//! Every fact about an instruction is stated once, in the text files of this crate's `description` folder. The build
//! turns them into constant tables, which the modules here read. Names are only for printing, and what an instruction
//! does is asked through typed facts:
//!
//! | Question | Method |
//! |---|---|
//! | Which registers, which control flow? | [`Inst::reads`], [`Inst::writes`], [`Inst::flow`] |
//! | What does it load or store, and where? | [`Inst::memory`], [`Inst::address`], [`Inst::atomic`] |
//! | How does it order memory? | [`Inst::scope`], [`Inst::cache_operation`], [`Inst::waits`] |
//! | What does it compute on? | [`Op::source_type`], [`Op::comparison`], [`Op::matrix_shape`] |
//! | Which family is it of? | [`Inst::class`], [`Op::is`] |

mod decode;
mod effects;
mod encode;
mod encoding;
mod facts;
pub mod hazard;
mod image;
mod inst;
mod isa;
mod modifier;
mod op;
mod operand;
mod operand_code;
mod operand_size;
mod register;
mod tables;
mod target;
mod text;

pub use decode::DecodeError;
pub use effects::{Counters, Waits};
pub use encode::{Builder, EncodeError, UnusedBits};
pub use encoding::{Encoding, Extension};
pub use facts::{
    Access, AddressBase, AddressForm, Atomic, AtomicOp, AtomicOperands, BufferFormat, Cache, CacheAction,
    CacheOperation, Class, Comparison, Counter, DataLayout, Direction, ExecUpdate, Flow, Half, HardwareField,
    HardwareRegister, LaneAddress, LogicOp, MatrixShape, NumberFormat, NumberType, Predicate, Property, ScalarLogic,
    ScaledConversion, Scope, Space,
};
pub use inst::Inst;
pub use isa::{Isa, UnsupportedChip};
pub use modifier::Modifier;
pub use op::Op;
pub use operand::{InlineFloat, Operand, Role, Special, Type};
pub use register::{Reg, RegSet, Regs};
pub use target::{Chip, Generation, Setting, Target, TargetError, WaveSize};
