//! The user's breakpoints and watchpoints, and keeping the target's inserted breakpoints in step with them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::watchpoints::Watchpoint;
use super::{Location, Session, ThreadId};
use crate::error::command_error;
use crate::source::Linespec;
use crate::{Result, expression};

/// The number by which the user knows a breakpoint or a watchpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct BreakpointId(pub(crate) u32);

impl fmt::Display for BreakpointId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub(crate) enum BreakpointKind {
    /// A breakpoint in code. It is pending while `addresses` is empty.
    Code {
        location: Location,
        addresses: Vec<u64>,
    },
    Watch(Watchpoint),
}

/// A breakpoint or a watchpoint that the user has set.
pub(crate) struct Breakpoint {
    pub(crate) id: BreakpointId,
    pub(crate) kind: BreakpointKind,
    pub(crate) is_enabled: bool,
    pub(crate) is_temporary: bool,
    /// The breakpoint stops a wave only if this expression is true in some active lane.
    pub(crate) condition: Option<String>,
    pub(crate) thread: Option<ThreadId>,
    /// The number of further hits to ignore.
    pub(crate) ignore: u32,
    pub(crate) hits: u32,
    /// Whether the location has matched any code in this run.
    has_matched: bool,
}

impl Breakpoint {
    pub(crate) fn addresses(&self) -> &[u64] {
        if let BreakpointKind::Code { addresses, .. } = &self.kind { addresses } else { &[] }
    }

    /// The breakpoint's name in messages, such as `Temporary breakpoint 1` or `Hardware watchpoint 2: x`.
    pub(crate) fn title(&self) -> String {
        match &self.kind {
            BreakpointKind::Code { .. } if self.is_temporary => format!("Temporary breakpoint {}", self.id),
            BreakpointKind::Code { .. } => format!("Breakpoint {}", self.id),
            BreakpointKind::Watch(watchpoint) => {
                format!("{} {}: {}", watchpoint.names().0, self.id, watchpoint.expression)
            }
        }
    }
}

/// The table of breakpoints and watchpoints.
#[derive(Default)]
pub(super) struct Breakpoints {
    pub(super) all: BTreeMap<BreakpointId, Breakpoint>,
    last: u32,
    /// The addresses of the internal breakpoints of the current step, such as the return address for `finish`.
    pub(super) step_targets: Vec<u64>,
    /// The watchpoints that were deleted at the end of a run. The user is told when the next run starts.
    pub(super) expired: Vec<BreakpointId>,
}

impl Breakpoints {
    pub(super) fn add(&mut self, kind: BreakpointKind) -> &mut Breakpoint {
        self.last += 1;
        let (id, is_enabled) = (BreakpointId(self.last), true);
        let (is_temporary, condition, thread, ignore, hits, has_matched) = Default::default();
        self.all.entry(id).or_insert(Breakpoint {
            id,
            kind,
            is_enabled,
            is_temporary,
            condition,
            thread,
            ignore,
            hits,
            has_matched,
        })
    }

    /// Deletes watchpoints and thread-specific breakpoints, because addresses and thread numbers differ in the next
    /// run.
    pub(super) fn reset_run(&mut self) {
        self.expired.extend(self.all.values().filter(|it| matches!(it.kind, BreakpointKind::Watch(_))).map(|it| it.id));
        self.all.retain(|_, it| matches!(it.kind, BreakpointKind::Code { .. }) && it.thread.is_none());
        self.all.values_mut().for_each(|breakpoint| breakpoint.has_matched = false);
        self.step_targets.clear();
    }

    pub(super) fn enabled(&self) -> impl Iterator<Item = &Breakpoint> {
        self.all.values().filter(|breakpoint| breakpoint.is_enabled)
    }
}

impl Session {
    pub(crate) fn breakpoints(&self) -> impl Iterator<Item = &Breakpoint> {
        self.breakpoints.all.values()
    }

    pub(crate) fn breakpoint(&self, id: BreakpointId) -> Result<&Breakpoint> {
        self.breakpoints.all.get(&id).ok_or_else(|| command_error!("No breakpoint number {id}."))
    }

    /// Adds a breakpoint. If its location matches no loaded code, it is pending.
    pub(crate) fn add_breakpoint(&mut self, location: Location, condition: Option<&str>) -> Result<BreakpointId> {
        condition.into_iter().try_for_each(expression::check)?;
        let addresses = location.resolve(&self.program);
        let has_matched = !addresses.is_empty();
        let added = self.breakpoints.add(BreakpointKind::Code { location, addresses });
        (added.condition, added.has_matched) = (condition.map(String::from), has_matched);
        let id = added.id;
        self.insert_or_discard(id)
    }

    /// Inserts a new breakpoint in the target, and deletes it again if that fails.
    pub(super) fn insert_or_discard(&mut self, id: BreakpointId) -> Result<BreakpointId> {
        if let Err(error) = self.sync_breakpoints() {
            self.delete_breakpoint(id)?;
            self.breakpoints.last -= 1;
            return Err(error);
        }
        Ok(id)
    }

    pub(crate) fn change_breakpoint(&mut self, id: BreakpointId, change: impl FnOnce(&mut Breakpoint)) -> Result<()> {
        self.breakpoint(id)?;
        self.breakpoints.all.entry(id).and_modify(change);
        self.sync_breakpoints()
    }

    pub(crate) fn delete_breakpoint(&mut self, id: BreakpointId) -> Result<()> {
        self.change_breakpoint(id, |breakpoint| breakpoint.is_enabled = false)?;
        self.breakpoints.all.remove(&id);
        Ok(())
    }

    /// Finds the addresses of all breakpoints again, after code has been loaded or unloaded.
    pub(super) fn resolve_breakpoints(&mut self) {
        for breakpoint in self.breakpoints.all.values_mut() {
            let BreakpointKind::Code { location, addresses } = &mut breakpoint.kind else { continue };
            *addresses = location.resolve(&self.program);
            breakpoint.has_matched |= !addresses.is_empty();
        }
    }

    /// Warns of breakpoints that never matched any code. A mistyped name or a host function would otherwise go
    /// unnoticed.
    pub(super) fn warn_of_unmatched(&mut self) {
        let unmatched = self.breakpoints.enabled().filter(|it| !it.has_matched).filter_map(|it| match &it.kind {
            BreakpointKind::Code { location: Location::Source(Linespec::Line { file, line }), .. } => {
                Some((it.id, format!("{file}:{line}"), "Check the file and the line, and compile with -g."))
            }
            BreakpointKind::Code { location, .. } => {
                Some((it.id, location.to_string(), "Check the name; for host code, use GDB."))
            }
            BreakpointKind::Watch(_) => None,
        });
        for (id, location, advice) in unmatched.collect::<Vec<_>>() {
            self.warn(&format_args!(
                "breakpoint {id} ({location}) matched no GPU code that the program loaded. {advice}"
            ));
        }
    }

    /// Inserts and removes breakpoints and watchpoints in the target, to match the enabled ones. One that cannot be
    /// inserted is disabled.
    pub(super) fn sync_breakpoints(&mut self) -> Result<()> {
        if !self.is_live() {
            return Ok(());
        }
        let enabled = self.breakpoints.enabled().flat_map(Breakpoint::addresses);
        let wanted: BTreeSet<_> = enabled.chain(&self.breakpoints.step_targets).copied().collect();
        for address in &self.inserted - &wanted {
            self.inserted.remove(&address);
            self.target()?.remove_breakpoint(address)?;
        }
        let mut result = Ok(());
        for address in &wanted - &self.inserted {
            match self.check_boundary(address).and_then(|()| self.target()?.insert_breakpoint(address)) {
                Ok(()) => _ = self.inserted.insert(address),
                Err(error) => {
                    let owners = self.breakpoints.all.values_mut().filter(|it| it.addresses().contains(&address));
                    owners.for_each(|breakpoint| breakpoint.is_enabled = false);
                    result = Err(command_error!("Cannot insert a breakpoint at {address:#x}: {error}"));
                }
            }
        }
        result.and(self.sync_watchpoints())
    }

    /// Checks that an address from the user is the start of an instruction. A trap in the middle of one would corrupt
    /// its operands, and never stop a wave.
    fn check_boundary(&mut self, address: u64) -> Result<()> {
        let is_raw_address =
            |it: &Breakpoint| !matches!(it.kind, BreakpointKind::Code { location: Location::Source(_), .. });
        if !self.breakpoints.enabled().any(|it| is_raw_address(it) && it.addresses().contains(&address)) {
            return Ok(());
        }
        let isa = self.isa()?;
        match self.instruction_start(isa, address)? {
            start if start == address => Ok(()),
            start => Err(command_error!("that is inside the instruction at {start:#x}.")),
        }
    }
}
