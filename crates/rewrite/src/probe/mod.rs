//! Calls of compiled device functions.
//!
//! A tool adds a function with [`Rewriter::add_probe`] and calls it with [`Site::call`](crate::Site::call). Or it
//! describes all calls at once as [`Request`]s, as the command line does, and lets [`Probes`] find their sites.

mod call;
mod callee;
mod link;
mod needs;
mod plan;
mod point;
mod request;
mod shared;
mod signature;
mod value;

use wavetap_object::CodeObject;

pub(crate) use callee::Callee;
pub use link::Link;
pub(crate) use link::Linker;
pub use plan::{Plan, SiteRecord};
pub use point::Point;
pub use request::{Argument, Probes, Request, SyntaxError};
pub use value::{Destination, Value};

use crate::{Error, Result, Rewriter};

/// A function that the kernels of one [`Rewriter`] can call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe(usize);

impl Rewriter<'_> {
    /// Makes a device function of another code object callable. `name` is mangled or demangled, with or without the
    /// parameters.
    pub fn add_probe(&mut self, object: &CodeObject<'_>, name: &str, link: Link) -> Result<Probe> {
        let (own, other) = (self.object.target(), object.target());
        if !link::is_compatible(own, other) {
            return Err(Error::Invalid(format!("the probe {name} is built for {other}, but the kernels for {own}")));
        }
        if object.elf().section_by_name(".init_array").is_some_and(|constructors| constructors.size > 0) {
            return Err(Error::Invalid(format!(
                "the file of the probe {name} has variables with constructors, which nothing would run; \
                 give them constant values, or use --set"
            )));
        }
        let mut callee = Callee::new(object, name, self.kernels().first())?;
        callee.entry = self.linker.link(&mut self.draft, object, &callee, link)?;
        Ok(self.declare(callee))
    }

    /// Says that a probe's object is loaded already, with this bias. If it is merged in after this, the copy uses the
    /// variables of the loaded one, and the result is good only beside that.
    pub fn share_variables(&mut self, probe: &CodeObject<'_>, bias: u64) {
        self.linker.loaded.push((probe.bytes().to_vec(), bias));
    }

    /// Makes a device function of the object itself callable. The call leads to its original code.
    pub fn add_own_probe(&mut self, name: &str) -> Result<Probe> {
        let callee = Callee::new(&self.object, name, self.kernels().first())?;
        Ok(self.declare(Callee { is_own: true, ..callee }))
    }

    /// Gives a probe `bytes` of stack in each lane, in place of what its code seems to need.
    pub fn set_stack(&mut self, probe: Probe, bytes: u32) {
        self.callees[probe.0].stack = bytes;
    }

    fn declare(&mut self, callee: Callee) -> Probe {
        self.callees.push(callee);
        Probe(self.callees.len() - 1)
    }
}
