//! Analyses and rewrites AMD GPU code objects.
//!
//! [`analysis`] finds functions, blocks and live registers. A [`Rewriter`] shows a tool each instruction of the chosen
//! kernels as a [`Site`], where it can insert [`Code`] or call a [`probe`]. The kernel cannot tell: its registers,
//! waits, branches, descriptor, metadata, symbols and lines are all taken care of.
//!
//! This tool counts the lanes that store to memory:
//!
//! ```no_run
//! use wavetap_isa::{Direction, Op, Operand, Role};
//! use wavetap_rewrite::{Rewriter, When};
//!
//! let bytes = std::fs::read("kernels.hsaco")?;
//! let mut rewriter = Rewriter::new(&wavetap_object::CodeObject::parse(&bytes)?, |_| true)?;
//! let stores = rewriter.add_data("stores", 4)?;
//! let rewritten = rewriter.rewrite(|site| {
//!     if site.instruction().inst.memory().is_none_or(|access| access.direction != Direction::Store) {
//!         return Ok(());
//!     }
//!     site.insert(When::Before, |code| {
//!         let (base, zero, one) = (code.address_of(stores, 0)?, code.vgprs(1)?, code.vgprs(1)?);
//!         code.op(Op::VMovB32, zero, &[Operand::Int(0)])?;
//!         code.op(Op::VMovB32, one, &[Operand::Int(1)])?;
//!         let add = code.isa().build(Op::GlobalAtomicAddU32);
//!         code.build(add.operand(Role::Base, base).operand(Role::Addr, zero).operand(Role::Data, one))
//!     })
//! })?;
//! rewritten.refusals().iter().for_each(|refusal| eprintln!("{refusal}"));
//! std::fs::write("counting.hsaco", rewritten.finish()?)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod analysis;
mod code;
mod copy;
mod error;
mod kernel;
mod note;
mod output;
pub mod probe;
mod registers;
mod rewriter;
mod site;

pub use code::{Code, Label};
pub use error::{Error, Result};
pub use kernel::Kernel;
pub use note::Note;
pub use output::{Refusal, Rewritten};
pub use rewriter::{Data, Rewriter};
pub use site::{Site, When};
