//! The types in which facts about instructions are stated.
//!
//! These are plain values that know nothing about encodings. The build fills tables with them from the `description`
//! folder, and the methods in `effects` look them up for an [`Op`](crate::Op) or an [`Inst`](crate::Inst).

mod address;
mod arithmetic;
mod atomic;
mod cache;
mod format;
mod hardware;
mod kind;
mod memory;
mod number;

pub use address::{AddressBase, AddressForm, LaneAddress};
pub use arithmetic::{Comparison, ExecUpdate, LogicOp, MatrixShape, Predicate, ScalarLogic, ScaledConversion};
pub use atomic::{Atomic, AtomicOp, AtomicOperands};
pub use cache::{Cache, CacheAction, CacheOperation, Scope};
pub use format::{BufferFormat, NumberFormat};
pub use hardware::{HardwareField, HardwareRegister};
pub use kind::{Class, Counter, Flow, Property};
pub use memory::{Access, DataLayout, Direction, Half, Space};
pub use number::NumberType;
