//! Probes: compiled device functions that a rewritten kernel calls.
//!
//! A tool adds a function with [`Rewriter::add_probe`](crate::Rewriter::add_probe) and calls it with
//! [`Site::call`](crate::Site::call). Or it describes all calls at once as [`Request`]s, as the command line does, and
//! lets [`Probes`] find their sites.

/// Lets serde store a type as its text.
macro_rules! as_text {
    ($name:ident) => {
        impl TryFrom<String> for $name {
            type Error = SyntaxError;

            fn try_from(text: String) -> Result<Self, SyntaxError> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> String {
                value.to_string()
            }
        }
    };
}

mod plan;
mod point;
mod request;

pub use plan::{Plan, SiteRecord};
pub use point::Point;
pub use request::{Argument, Probes, Request};

pub use crate::callee::{Link, Probe};
pub use crate::error::SyntaxError;
pub use crate::site::{Destination, Value};
