//! Watchpoints. The GPU watches only global memory, so for LDS and private memory the waves that can reach it are
//! stepped, and the value is read after each store.

use wavetap_isa::{Direction, Inst};

use super::{BreakpointId, Kind, Session};
use crate::error::refusal;
use crate::target::{Space, Trigger, WatchId, Wave};
use crate::value::Value;
use crate::{Result, expression};

pub(crate) struct Watch {
    pub(crate) expression: String,
    /// As it was last seen. The expression is not evaluated again: its place is what is watched.
    pub(super) value: Value,
    pub(super) trigger: Trigger,
    pub(super) method: Method,
}

pub(super) enum Method {
    /// It has an ID while it is enabled.
    Gpu { start: u64, size: u64, id: Option<WatchId> },
    /// A variable of the frame that is `calls` deep in this wave.
    Private { wave: Wave, calls: usize },
    /// The LDS of this wave's workgroup.
    Shared { wave: Wave },
}

impl Watch {
    /// What GDB calls one of this kind in a sentence, and in its table.
    pub(crate) fn names(&self) -> (&'static str, &'static str) {
        match (&self.method, self.trigger) {
            (Method::Gpu { .. }, Trigger::Write) => ("Hardware watchpoint", "hw watchpoint"),
            (Method::Gpu { .. }, Trigger::Read) => ("Hardware read watchpoint", "read watchpoint"),
            (Method::Gpu { .. }, Trigger::Access) => ("Hardware access (read/write) watchpoint", "acc watchpoint"),
            _ => ("Watchpoint", "watchpoint"),
        }
    }

    /// Whether this wave must be stepped for it.
    pub(super) fn steps(&self, other: &Wave) -> bool {
        match &self.method {
            Method::Gpu { .. } => false,
            Method::Private { wave, .. } => wave.id == other.id,
            Method::Shared { wave } => wave.shares_workgroup(other),
        }
    }

    /// The wave through which it is read. It ends with that wave, unless it is handed over.
    pub(super) fn owner(&self) -> Option<&Wave> {
        match &self.method {
            Method::Gpu { .. } => None,
            Method::Private { wave, .. } | Method::Shared { wave } => Some(wave),
        }
    }
}

pub(super) fn may_store(instruction: &Inst) -> bool {
    instruction.memory().is_some_and(|access| access.direction != Direction::Load || access.to_lds)
}

impl Session {
    /// Watches the memory that `text` names from the selected lane and frame.
    pub(crate) fn add_watchpoint(
        &mut self,
        text: &str,
        trigger: Trigger,
        condition: Option<&str>,
    ) -> Result<BreakpointId> {
        condition.into_iter().try_for_each(expression::check)?;
        self.target()?;
        let value = self.look(self.focus, |scope| scope.evaluate(text))?.shared_with(None);
        // This says why a value is not known.
        value.bytes()?;
        let place = value.place().filter(|&(_, size)| size > 0);
        let (address, size) = place.ok_or_else(|| refusal!("Cannot watch `{text}`, which is not in memory."))?;
        let method = match address.space {
            Space::Global => Method::Gpu { start: address.offset, size, id: None },
            _ if trigger != Trigger::Write => return Err(refusal!("Only reads of global memory can be watched.")),
            space => match self.focused_wave()? {
                (at, wave) if space == Space::Private => {
                    Method::Private { wave: wave.clone(), calls: self.frame(at)?.calls }
                }
                (_, wave) => Method::Shared { wave: wave.clone() },
            },
        };
        let added = self.breakpoints.add(Kind::Watch(Watch { expression: text.into(), value, trigger, method }));
        added.condition = condition.map(String::from);
        let id = added.id;
        self.keep_if_possible(id)
    }

    pub(super) fn watches(&self) -> impl Iterator<Item = (BreakpointId, &Watch)> {
        self.breakpoints
            .enabled()
            .filter_map(|it| if let Kind::Watch(watch) = &it.kind { Some((it.id, watch)) } else { None })
    }

    pub(super) fn sync_watches(&mut self) -> Result<()> {
        let Some(target) = &mut self.target else { return Ok(()) };
        for breakpoint in self.breakpoints.all.values_mut() {
            let Kind::Watch(Watch { trigger, method: Method::Gpu { start, size, id }, value, .. }) =
                &mut breakpoint.kind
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

    /// A workgroup's LDS outlasts a wave that has ended, for as long as it has another.
    pub(super) fn hand_over_watches(&mut self, ended: &Wave) {
        let heir = self.threads().filter_map(|thread| thread.wave()).find(|it| it.shares_workgroup(ended));
        let Some(heir) = heir.cloned() else { return };
        for breakpoint in self.breakpoints.all.values_mut() {
            if let Kind::Watch(Watch { method: Method::Shared { wave }, value, .. }) = &mut breakpoint.kind
                && wave.id == ended.id
            {
                (*wave, *value) = (heir.clone(), value.clone().shared_with(Some(heir.id)));
            }
        }
    }

    /// Takes in what the user has assigned, which sets off no watchpoint.
    pub(super) fn reread_watches(&mut self) {
        let Some(target) = &self.target else { return };
        for breakpoint in self.breakpoints.all.values_mut() {
            if let Kind::Watch(watch) = &mut breakpoint.kind
                && let Ok(now) = watch.value.reread(&**target)
            {
                watch.value = now;
            }
        }
    }
}
