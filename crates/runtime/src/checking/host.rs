//! The checks of what the host does: its copies and fills, its frees, and what it leaves allocated.

use std::ops::Range;
use std::sync::Arc;

use wavetap_check::{Allocation, Caller, Contents};
use wavetap_findings::{Finding, Kind};
use wavetap_isa::Direction;

use super::{Checked, Checking};
use crate::explain::HostExplainer;
use crate::lock;
use crate::modules::Modules;

impl Checking {
    /// Checks one side of a copy or of a fill by `function`. `caller` is only asked for if something is wrong.
    pub fn transfer(
        &self,
        function: &str,
        direction: Direction,
        range: Range<u64>,
        caller: impl FnOnce() -> Caller,
    ) -> Checked {
        match self.allocations.at(range.start) {
            Some(allocation) => self.transfer_in(&allocation, function, direction, range, caller),
            None => Checked::default(),
        }
    }

    /// The same for a range that is meant to lie in the device variable with these addresses.
    pub fn transfer_variable(
        &self,
        function: &str,
        direction: Direction,
        variable: Range<u64>,
        range: Range<u64>,
        caller: impl FnOnce() -> Caller,
    ) -> Checked {
        // Its name is known only once a kernel of its module has run.
        let known = self.allocations.at(variable.start).filter(|it| it.addresses == variable);
        let unnamed = || Arc::new(Allocation::new(variable, 0, "a device variable", Contents::Initialized));
        self.transfer_in(&known.unwrap_or_else(unnamed), function, direction, range, caller)
    }

    fn transfer_in(
        &self,
        allocation: &Allocation,
        function: &str,
        direction: Direction,
        range: Range<u64>,
        caller: impl FnOnce() -> Caller,
    ) -> Checked {
        let kind = match allocation.freed_by() {
            _ if range.is_empty() => return Checked::default(),
            Some(_) if allocation.addresses.contains(&range.start) => Kind::UseAfterFree,
            _ if range.end > allocation.addresses.end => Kind::OutOfBounds,
            _ => return Checked::default(),
        };
        self.on_host(kind, caller(), |explainer, caller| {
            explainer.transfer(kind, function, direction, &range, allocation, caller)
        })
    }

    /// The finding for an address that the host gives to `function`, which cannot free it.
    pub fn invalid_free(&self, function: &str, address: u64, caller: Caller) -> Checked {
        self.on_host(Kind::InvalidFree, caller, |explainer, caller| {
            explainer.invalid_free(function, address, self.allocations.at(address).as_deref(), caller)
        })
    }

    fn on_host(
        &self,
        kind: Kind,
        caller: Caller,
        explain: impl FnOnce(&mut HostExplainer, &Caller) -> Finding,
    ) -> Checked {
        let mut checked = Checked::default();
        if self.kinds.contains(kind) {
            let known = &mut *lock(&self.host_findings);
            let finding = known.entry((kind, caller)).or_insert_with_key(|(_, caller)| {
                Some(explain(&mut HostExplainer::new(&Modules::default()), caller))
                    .filter(|it| self.selection.reports(it))
            });
            checked.add(finding, 1);
        }
        checked
    }

    /// The findings for the buffers that are still allocated, apart from those that `is_being_freed`.
    pub fn leaks(&self, modules: &Modules, is_being_freed: impl Fn(u64) -> bool) -> Checked {
        let mut leaks = if self.kinds.contains(Kind::Leak) { self.allocations.leaks() } else { Vec::new() };
        leaks.retain(|leak| !is_being_freed(leak.addresses.start));
        leaks.sort_by(|one, other| one.allocated_by.cmp(&other.allocated_by));
        let (mut checked, mut explainer) = (Checked::default(), HostExplainer::new(modules));
        for same in leaks.chunk_by(|one, other| one.allocated_by == other.allocated_by) {
            checked
                .add(&Some(explainer.leak(same)).filter(|finding| self.selection.reports(finding)), same.len() as u64);
        }
        checked
    }
}
