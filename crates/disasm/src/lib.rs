//! Prints machine code as llvm-objdump does, with labels, source lines and live registers.
//!
//! [`write_listing`] divides the code sections into `regions`. A thread takes a few at a time: it looks their
//! instructions up in its `table`, works out their `annotations`, and prints their `lines`. `ordered` puts the text of
//! all threads together. [`Graph`] draws one function in place of all this.

mod annotations;
mod error;
mod graph;
mod heading;
mod lines;
mod listing;
mod live;
mod ordered;
mod portable;
mod printer;
mod regions;
mod source;
mod symbols;
mod table;

pub use error::{Error, Observer};
pub use graph::Graph;
pub use portable::{Line, PortableListings};
pub use printer::{Style, write_listing};
