//! The requests that set source, function, instruction and data breakpoints. Each request replaces the whole list of
//! one kind, or of one file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::Adapter;
use super::memory::parse_reference;
use super::variables::Reference;
use crate::Result;
use crate::error::command_error;
use crate::session::{BreakpointId, BreakpointKind, Focus, Location, ThreadId};
use crate::source::Linespec;
use crate::target::WatchKind;

/// A list of breakpoints that one request replaces as a whole.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum BreakpointList {
    File(String),
    Functions,
    Instructions,
    Data,
}

#[derive(Deserialize)]
struct Source {
    path: String,
}

/// The arguments of all four `set*Breakpoints` requests.
#[derive(Deserialize)]
pub(super) struct SetBreakpointsArguments {
    source: Option<Source>,
    #[serde(default)]
    breakpoints: Vec<RequestedBreakpoint>,
}

/// One breakpoint in a request. Which fields are set depends on the kind of request.
#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct RequestedBreakpoint {
    line: Option<u32>,
    name: Option<String>,
    instruction_reference: Option<String>,
    offset: i64,
    data_id: Option<String>,
    access_type: Option<Access>,
    condition: Option<String>,
    hit_condition: Option<String>,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
enum Access {
    Read,
    Write,
    ReadWrite,
}

/// The contents of a `dataId`: an expression, and the thread, lane and frame in which to evaluate it.
#[derive(Deserialize, Serialize)]
struct DataId(String, Option<(u32, u32, usize)>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct DataBreakpointInfoArguments {
    variables_reference: Option<Reference>,
    frame_id: Option<Reference>,
    name: String,
}

/// A breakpoint that the editor has set.
struct EditorBreakpoint {
    requested: RequestedBreakpoint,
    id: BreakpointId,
    /// The breakpoint as it was last sent to the editor, to detect changes.
    last_reported: Json,
}

/// The breakpoints that the editor has set. Those set in the debug console are not here.
#[derive(Default)]
pub(super) struct Breakpoints(BTreeMap<BreakpointList, Vec<EditorBreakpoint>>);

impl Breakpoints {
    /// The `reason` of the `stopped` event for a hit of this breakpoint.
    pub(super) fn reason(&self, id: BreakpointId) -> &'static str {
        match self.0.iter().find(|(_, list)| list.iter().any(|known| known.id == id)) {
            Some((BreakpointList::Functions, _)) => "function breakpoint",
            Some((BreakpointList::Instructions, _)) => "instruction breakpoint",
            _ => "breakpoint",
        }
    }
}

impl SetBreakpointsArguments {
    pub(super) fn file(&self) -> Result<BreakpointList> {
        let source = self.source.as_ref().ok_or_else(|| command_error!("Breakpoints on lines need a `source`."))?;
        Ok(BreakpointList::File(source.path.clone()))
    }
}

fn non_empty(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

impl Adapter {
    /// Replaces one list of breakpoints. Unchanged breakpoints are kept, with their hit counts.
    pub(super) fn set_breakpoints(
        &mut self,
        list: BreakpointList,
        SetBreakpointsArguments { breakpoints, .. }: SetBreakpointsArguments,
    ) -> Result<Json> {
        let old = self.breakpoints.0.remove(&list).unwrap_or_default();
        let old = old.into_iter().filter(|known| self.session.breakpoint(known.id).is_ok());
        let (mut kept, unwanted): (Vec<_>, Vec<_>) = old.partition(|known| breakpoints.contains(&known.requested));
        unwanted.into_iter().try_for_each(|known| self.session.delete_breakpoint(known.id))?;

        let (mut set, mut answers) = (Vec::new(), Vec::new());
        for requested in breakpoints {
            let same = kept.iter().position(|known| known.requested == requested).map(|index| kept.remove(index).id);
            match same.map_or_else(|| self.add(&list, &requested), Ok) {
                Ok(id) => {
                    let last_reported = self.describe(id, &requested);
                    answers.push(last_reported.clone());
                    set.push(EditorBreakpoint { requested, id, last_reported });
                }
                Err(error) => {
                    answers.push(json!({ "verified": false, "reason": "failed", "message": error.to_string() }))
                }
            }
        }
        kept.into_iter().try_for_each(|duplicate| self.session.delete_breakpoint(duplicate.id))?;
        self.breakpoints.0.insert(list, set);
        Ok(json!({ "breakpoints": answers }))
    }

    fn add(&mut self, list: &BreakpointList, requested: &RequestedBreakpoint) -> Result<BreakpointId> {
        if self.ignores_breakpoints {
            return Err(command_error!("The program was started without debugging."));
        }
        let missing = |key| command_error!("The breakpoint has no `{key}`.");
        let first_hit = non_empty(&requested.hit_condition).map_or(Ok(1), |text| {
            let count = wavetap_object::parse_integer::<u32>(text.trim_start_matches(">="));
            count.ok_or_else(|| command_error!("A hit count is the number of the first hit to stop at, not `{text}`."))
        })?;
        let condition = non_empty(&requested.condition);
        let id = match list {
            BreakpointList::File(file) => {
                let line = self.client_options.line_from_editor(requested.line.ok_or_else(|| missing("line"))?);
                self.session.add_breakpoint(Location::Source(Linespec::Line { file: file.clone(), line }), condition)?
            }
            BreakpointList::Functions => {
                let name = non_empty(&requested.name).ok_or_else(|| missing("name"))?;
                self.session.add_breakpoint(Location::Source(Linespec::Function(name.into())), condition)?
            }
            BreakpointList::Instructions => {
                let reference =
                    non_empty(&requested.instruction_reference).ok_or_else(|| missing("instructionReference"))?;
                let address = parse_reference(reference, requested.offset)?.offset;
                self.session.add_breakpoint(Location::Address(address), condition)?
            }
            BreakpointList::Data => {
                self.watch(non_empty(&requested.data_id).ok_or_else(|| missing("dataId"))?, requested, condition)?
            }
        };
        self.session.change_breakpoint(id, |breakpoint| breakpoint.ignore = first_hit.saturating_sub(1))?;
        Ok(id)
    }

    fn watch(&mut self, data: &str, requested: &RequestedBreakpoint, condition: Option<&str>) -> Result<BreakpointId> {
        let DataId(expression, from) = serde_json::from_str(data)
            .map_err(|_| command_error!("This `dataId` is not from `dataBreakpointInfo`."))?;
        let trigger = match requested.access_type {
            Some(Access::Read) => WatchKind::Read,
            Some(Access::ReadWrite) => WatchKind::Access,
            Some(Access::Write) | None => WatchKind::Write,
        };
        let focus = self.session.focus();
        if let Some((thread, lane, frame)) = from {
            self.session.select(Focus { thread: ThreadId(thread), lane, frame })?;
        }
        let added = self.session.add_watchpoint(&expression, trigger, condition);
        focus.map_or(Ok(()), |focus| self.session.select(focus)).and(added)
    }

    pub(super) fn data_breakpoint_info(&self, arguments: DataBreakpointInfoArguments) -> Result<Json> {
        let (from, expression) = match arguments.variables_reference {
            Some(container) => self.expression_of(container, &arguments.name)?,
            None => (self.focus_of(arguments.frame_id)?, arguments.name),
        };
        let description = match self.session.with_scope(from, |scope| scope.evaluate(&expression)) {
            Ok(value) if value.memory_range().is_some() => {
                let watched = DataId(expression.clone(), from.map(|at| (at.thread.0, at.lane, at.frame)));
                let (id, kinds) = (json!(watched).to_string(), ["write", "read", "readWrite"]);
                return Ok(json!({ "dataId": id, "description": expression, "accessTypes": kinds }));
            }
            Ok(_) => format!("`{expression}` is not in memory."),
            Err(error) => error.to_string(),
        };
        Ok(json!({ "dataId": null, "description": description }))
    }

    /// Sends an event for each breakpoint that has changed, as when its code was loaded or a console command deleted
    /// it.
    pub(super) fn send_breakpoint_changes(&mut self) {
        let mut lists = std::mem::take(&mut self.breakpoints.0);
        for list in lists.values_mut() {
            list.retain_mut(|EditorBreakpoint { requested, id, last_reported }| {
                let (exists, now) = (self.session.breakpoint(*id).is_ok(), self.describe(*id, requested));
                if now != *last_reported {
                    let reason = if exists { "changed" } else { "removed" };
                    self.client.event("breakpoint", json!({ "reason": reason, "breakpoint": now }));
                    *last_reported = now;
                }
                exists
            });
        }
        self.breakpoints.0 = lists;
    }

    fn describe(&self, id: BreakpointId, requested: &RequestedBreakpoint) -> Json {
        let unverified =
            |reason, message| json!({ "id": id.0, "verified": false, "reason": reason, "message": message });
        let Ok(breakpoint) = self.session.breakpoint(id) else { return unverified("failed", "Deleted.") };
        let (location, address) = match (&breakpoint.kind, breakpoint.addresses().first()) {
            _ if !breakpoint.is_enabled => return unverified("failed", "Disabled."),
            (BreakpointKind::Watch(_), _) => return json!({ "id": id.0, "verified": true }),
            (BreakpointKind::Code { location, .. }, Some(&address)) => (location, address),
            _ if self.session.can_load_code() => {
                return unverified("pending", "No GPU code has been loaded for this location yet.");
            }
            _ => return unverified("failed", "The kernel's file has no code here. Compile it with -g."),
        };
        let line = location.source_location(self.session.program(), address).line;
        json!({
            "id": id.0,
            "verified": true,
            "line": line.as_ref().map(|line| self.client_options.line_to_editor(line.number)).or(requested.line),
            "source": line.as_ref().map(super::stack::source),
            "instructionReference": format!("{address:#x}"),
        })
    }
}
