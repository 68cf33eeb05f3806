//! Watchpoints. The GPU's hardware watchpoints cover only global memory. LDS and private memory get software
//! watchpoints: the waves that can access the memory are single-stepped, and the value is read after each store.

use wavetap_isa::{Direction, Inst};

use super::{BreakpointId, BreakpointKind, Session};
use crate::error::command_error;
use crate::target::{Space, WatchId, WatchKind, Wave};
use crate::value::Value;
use crate::{Result, expression};

pub(crate) struct Watchpoint {
    pub(crate) expression: String,
    /// The value as it was last read. Its memory is what is watched: the expression is not evaluated again.
    pub(super) value: Value,
    pub(super) trigger: WatchKind,
    pub(super) method: WatchMethod,
}

/// How a watchpoint is implemented.
pub(super) enum WatchMethod {
    /// A hardware watchpoint on global memory. `id` is set while it is inserted.
    Hardware { start: u64, size: u64, id: Option<WatchId> },
    /// A software watchpoint on a variable of this wave, in the frame at `call_depth`.
    Private { wave: Wave, call_depth: usize },
    /// A software watchpoint on the LDS of this wave's workgroup.
    Lds { wave: Wave },
}

impl Watchpoint {
    /// GDB's names for this kind of watchpoint: in messages, and in `info breakpoints`.
    pub(crate) fn names(&self) -> (&'static str, &'static str) {
        match (&self.method, self.trigger) {
            (WatchMethod::Hardware { .. }, WatchKind::Write) => ("Hardware watchpoint", "hw watchpoint"),
            (WatchMethod::Hardware { .. }, WatchKind::Read) => ("Hardware read watchpoint", "read watchpoint"),
            (WatchMethod::Hardware { .. }, WatchKind::Access) => {
                ("Hardware access (read/write) watchpoint", "acc watchpoint")
            }
            _ => ("Watchpoint", "watchpoint"),
        }
    }

    /// Whether `other` must be single-stepped for this watchpoint.
    pub(super) fn must_step(&self, other: &Wave) -> bool {
        match &self.method {
            WatchMethod::Hardware { .. } => false,
            WatchMethod::Private { wave, .. } => wave.id == other.id,
            WatchMethod::Lds { wave } => wave.shares_workgroup(other),
        }
    }

    /// The wave through which a software watchpoint is read. The watchpoint is deleted when that wave ends, unless it
    /// can move to another wave of the workgroup.
    pub(super) fn owner(&self) -> Option<&Wave> {
        match &self.method {
            WatchMethod::Hardware { .. } => None,
            WatchMethod::Private { wave, .. } | WatchMethod::Lds { wave } => Some(wave),
        }
    }
}

pub(super) fn may_store(instruction: &Inst) -> bool {
    instruction.memory().is_some_and(|access| access.direction != Direction::Load || access.to_lds)
}

impl Session {
    /// Watches the memory that the expression `text` refers to in the selected lane and frame.
    pub(crate) fn add_watchpoint(
        &mut self,
        text: &str,
        trigger: WatchKind,
        condition: Option<&str>,
    ) -> Result<BreakpointId> {
        condition.into_iter().try_for_each(expression::check)?;
        self.target()?;
        let value = self.with_scope(self.focus, |scope| scope.evaluate(text))?.accessed_through(None);
        // Fail with the reason if the value is not available.
        value.bytes()?;
        let range = value.memory_range().filter(|&(_, size)| size > 0);
        let (address, size) = range.ok_or_else(|| command_error!("Cannot watch `{text}`, which is not in memory."))?;
        let method = match address.space {
            Space::Global => WatchMethod::Hardware { start: address.offset, size, id: None },
            _ if trigger != WatchKind::Write => {
                return Err(command_error!("`rwatch` and `awatch` work only on global memory. Use `watch`."));
            }
            space => match self.focused_wave()? {
                (at, wave) if space == Space::Private => {
                    WatchMethod::Private { wave: wave.clone(), call_depth: self.frame(at)?.call_depth }
                }
                (_, wave) => WatchMethod::Lds { wave: wave.clone() },
            },
        };
        let added =
            self.breakpoints.add(BreakpointKind::Watch(Watchpoint { expression: text.into(), value, trigger, method }));
        added.condition = condition.map(String::from);
        let id = added.id;
        self.insert_or_discard(id)
    }

    pub(super) fn watchpoints(&self) -> impl Iterator<Item = (BreakpointId, &Watchpoint)> {
        self.breakpoints.enabled().filter_map(|it| {
            if let BreakpointKind::Watch(watchpoint) = &it.kind { Some((it.id, watchpoint)) } else { None }
        })
    }

    /// Inserts the enabled hardware watchpoints in the target, and removes the disabled ones.
    pub(super) fn sync_watchpoints(&mut self) -> Result<()> {
        let Some(target) = &mut self.target else { return Ok(()) };
        for breakpoint in self.breakpoints.all.values_mut() {
            let BreakpointKind::Watch(Watchpoint {
                trigger,
                method: WatchMethod::Hardware { start, size, id },
                value,
                ..
            }) = &mut breakpoint.kind
            else {
                continue;
            };
            if let Some(id) = id.take_if(|_| !breakpoint.is_enabled) {
                target.remove_watchpoint(id)?;
            } else if breakpoint.is_enabled && id.is_none() {
                let range = *start..start.saturating_add(*size);
                let inserted =
                    value.reread(&**target).and_then(|now| Ok((now, target.insert_watchpoint(range, *trigger)?)));
                let (now, inserted) = inserted.inspect_err(|_| breakpoint.is_enabled = false)?;
                (*value, *id) = (now, Some(inserted));
            }
        }
        Ok(())
    }

    /// Moves the LDS watchpoints of a wave that has ended to another wave of its workgroup, which has the same LDS.
    pub(super) fn transfer_watchpoints(&mut self, ended: &Wave) {
        let successor = self.threads().filter_map(|thread| thread.wave()).find(|it| it.shares_workgroup(ended));
        let Some(successor) = successor.cloned() else { return };
        for breakpoint in self.breakpoints.all.values_mut() {
            if let BreakpointKind::Watch(Watchpoint { method: WatchMethod::Lds { wave }, value, .. }) =
                &mut breakpoint.kind
                && wave.id == ended.id
            {
                (*wave, *value) = (successor.clone(), value.clone().accessed_through(Some(successor.id)));
            }
        }
    }

    /// Reads the watched values again, so that an assignment by the user does not trigger a watchpoint.
    pub(super) fn reread_watchpoints(&mut self) {
        let Some(target) = &self.target else { return };
        for breakpoint in self.breakpoints.all.values_mut() {
            if let BreakpointKind::Watch(watchpoint) = &mut breakpoint.kind
                && let Ok(now) = watchpoint.value.reread(&**target)
            {
                watchpoint.value = now;
            }
        }
    }
}
