//! The operations that have no case, and why.

use wavetap_isa::{Isa, Op};

pub fn reason(_: Isa, op: Op) -> Option<&'static str> {
    op.name().starts_with("image_").then_some("images")
}
