//! What can look on while code is interpreted.

use super::addresses::LaneAddresses;
use super::values::Values;
use crate::fault::Raised;
use crate::ir::{Id, Node};
use crate::state::{Context, Wave};

/// Sees what code does, at the nodes that [`observe`](crate::passes::observe) has added. An instruction is named by its
/// position in the block.
pub(crate) trait Observer {
    /// The instruction is about to run.
    fn instruction(&mut self, _position: usize, _: &mut Wave, _: &mut Context) -> Result<(), Raised> {
        Ok(())
    }

    /// It is about to make an access.
    fn access(&mut self, _position: usize, _: &mut Wave, _: &mut Context, _: &LaneAddresses) -> Result<(), Raised> {
        Ok(())
    }

    /// Whether it wants [`Self::node`] called. It is then the one that shows accesses to the monitor.
    fn follows_values(&self) -> bool {
        false
    }

    /// Any node is about to run.
    fn node(&mut self, _: Id, _: &Node, _: &Values, _: &Wave, _: &mut Context) {}
}

impl Observer for () {}

/// Several observers, some of which may be absent.
impl<const N: usize> Observer for [Option<&mut dyn Observer>; N] {
    fn instruction(&mut self, position: usize, wave: &mut Wave, context: &mut Context) -> Result<(), Raised> {
        self.iter_mut().flatten().try_for_each(|it| it.instruction(position, wave, context))
    }

    fn access(
        &mut self,
        position: usize,
        wave: &mut Wave,
        context: &mut Context,
        addresses: &LaneAddresses,
    ) -> Result<(), Raised> {
        self.iter_mut().flatten().try_for_each(|it| it.access(position, wave, context, addresses))
    }

    fn follows_values(&self) -> bool {
        self.iter().flatten().any(|it| it.follows_values())
    }

    fn node(&mut self, id: Id, node: &Node, values: &Values, wave: &Wave, context: &mut Context) {
        self.iter_mut().flatten().for_each(|it| it.node(id, node, values, wave, context));
    }
}
