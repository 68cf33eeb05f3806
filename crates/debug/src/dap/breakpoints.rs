//! Breakpoints of four kinds. The editor always sends the whole list of one kind, or of one file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::Adapter;
use super::memory::parse_reference;
use super::variables::Reference;
use crate::Result;
use crate::error::refusal;
use crate::session::{BreakpointId, Kind, Location, Position, ThreadId};
use crate::source::Spec;
use crate::target::Trigger;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum List {
    File(String),
    Functions,
    Instructions,
    Data,
}

#[derive(Deserialize)]
struct Source {
    path: String,
}

/// The arguments of all four requests.
#[derive(Deserialize)]
pub(super) struct Wishes {
    source: Option<Source>,
    #[serde(default)]
    breakpoints: Vec<Wish>,
}

#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct Wish {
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

/// What a `dataId` holds: an expression, and the thread, lane and frame that it is seen from.
#[derive(Deserialize, Serialize)]
struct Watched(String, Option<(u32, u32, usize)>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct DataQuery {
    variables_reference: Option<Reference>,
    frame_id: Option<Reference>,
    name: String,
}

/// A breakpoint that the editor has set.
struct Known {
    wish: Wish,
    id: BreakpointId,
    /// What the editor was last told of it.
    told: Json,
}

#[derive(Default)]
pub(super) struct Breakpoints(BTreeMap<List, Vec<Known>>);

impl Breakpoints {
    /// Why the editor is told that the program has stopped there.
    pub(super) fn reason(&self, id: BreakpointId) -> &'static str {
        match self.0.iter().find(|(_, list)| list.iter().any(|known| known.id == id)) {
            Some((List::Functions, _)) => "function breakpoint",
            Some((List::Instructions, _)) => "instruction breakpoint",
            _ => "breakpoint",
        }
    }
}

impl Wishes {
    pub(super) fn file(&self) -> Result<List> {
        let source = self.source.as_ref().ok_or_else(|| refusal!("Breakpoints on lines need a `source`."))?;
        Ok(List::File(source.path.clone()))
    }
}

fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

impl Adapter {
    /// Those that have not changed are kept, with their counts of hits.
    pub(super) fn set_breakpoints(&mut self, list: List, Wishes { breakpoints, .. }: Wishes) -> Result<Json> {
        let old = self.breakpoints.0.remove(&list).unwrap_or_default();
        let old = old.into_iter().filter(|known| self.session.breakpoint(known.id).is_ok());
        let (mut kept, unwanted): (Vec<_>, Vec<_>) = old.partition(|known| breakpoints.contains(&known.wish));
        unwanted.into_iter().try_for_each(|known| self.session.delete_breakpoint(known.id))?;

        let (mut set, mut answers) = (Vec::new(), Vec::new());
        for wish in breakpoints {
            let same = kept.iter().position(|known| known.wish == wish).map(|index| kept.remove(index).id);
            match same.map_or_else(|| self.add(&list, &wish), Ok) {
                Ok(id) => {
                    let told = self.describe(id, &wish);
                    answers.push(told.clone());
                    set.push(Known { wish, id, told });
                }
                Err(error) => {
                    answers.push(json!({ "verified": false, "reason": "failed", "message": error.to_string() }))
                }
            }
        }
        kept.into_iter().try_for_each(|twin| self.session.delete_breakpoint(twin.id))?;
        self.breakpoints.0.insert(list, set);
        Ok(json!({ "breakpoints": answers }))
    }

    fn add(&mut self, list: &List, wish: &Wish) -> Result<BreakpointId> {
        if self.ignores_breakpoints {
            return Err(refusal!("The program was started without debugging."));
        }
        let missing = |key| refusal!("The breakpoint has no `{key}`.");
        let first_hit = given(&wish.hit_condition).map_or(Ok(1), |text| {
            let count = wavetap_object::parse_integer::<u32>(text.trim_start_matches(">="));
            count.ok_or_else(|| refusal!("A hit count is the number of the first hit to stop at, not `{text}`."))
        })?;
        let condition = given(&wish.condition);
        let id = match list {
            List::File(file) => {
                let line = self.habits.line_from_editor(wish.line.ok_or_else(|| missing("line"))?);
                self.session.add_breakpoint(Location::Source(Spec::Line { file: file.clone(), line }), condition)?
            }
            List::Functions => {
                let name = given(&wish.name).ok_or_else(|| missing("name"))?;
                self.session.add_breakpoint(Location::Source(Spec::Function(name.into())), condition)?
            }
            List::Instructions => {
                let reference = given(&wish.instruction_reference).ok_or_else(|| missing("instructionReference"))?;
                let address = parse_reference(reference, wish.offset)?.offset;
                self.session.add_breakpoint(Location::Address(address), condition)?
            }
            List::Data => self.watch(given(&wish.data_id).ok_or_else(|| missing("dataId"))?, wish, condition)?,
        };
        self.session.change_breakpoint(id, |breakpoint| breakpoint.ignore = first_hit.saturating_sub(1))?;
        Ok(id)
    }

    fn watch(&mut self, data: &str, wish: &Wish, condition: Option<&str>) -> Result<BreakpointId> {
        let Watched(expression, from) =
            serde_json::from_str(data).map_err(|_| refusal!("This `dataId` is not from `dataBreakpointInfo`."))?;
        let trigger = match wish.access_type {
            Some(Access::Read) => Trigger::Read,
            Some(Access::ReadWrite) => Trigger::Access,
            Some(Access::Write) | None => Trigger::Write,
        };
        let focus = self.session.focus();
        if let Some((thread, lane, frame)) = from {
            self.session.select(Position { thread: ThreadId(thread), lane, frame })?;
        }
        let added = self.session.add_watchpoint(&expression, trigger, condition);
        focus.map_or(Ok(()), |focus| self.session.select(focus)).and(added)
    }

    pub(super) fn data_breakpoint_info(&self, query: DataQuery) -> Result<Json> {
        let (from, expression) = match query.variables_reference {
            Some(container) => self.expression_of(container, &query.name)?,
            None => (self.position_of(query.frame_id)?, query.name),
        };
        let description = match self.session.look(from, |scope| scope.evaluate(&expression)) {
            Ok(value) if value.place().is_some() => {
                let watched = Watched(expression.clone(), from.map(|at| (at.thread.0, at.lane, at.frame)));
                let (id, kinds) = (json!(watched).to_string(), ["write", "read", "readWrite"]);
                return Ok(json!({ "dataId": id, "description": expression, "accessTypes": kinds }));
            }
            Ok(_) => format!("`{expression}` is not in memory."),
            Err(error) => error.to_string(),
        };
        Ok(json!({ "dataId": null, "description": description }))
    }

    /// Tells the editor of breakpoints whose code has been loaded, and of those that the console has deleted.
    pub(super) fn announce_breakpoints(&mut self) {
        let mut lists = std::mem::take(&mut self.breakpoints.0);
        for list in lists.values_mut() {
            list.retain_mut(|Known { wish, id, told }| {
                let (exists, now) = (self.session.breakpoint(*id).is_ok(), self.describe(*id, wish));
                if now != *told {
                    let reason = if exists { "changed" } else { "removed" };
                    self.client.event("breakpoint", json!({ "reason": reason, "breakpoint": now }));
                    *told = now;
                }
                exists
            });
        }
        self.breakpoints.0 = lists;
    }

    fn describe(&self, id: BreakpointId, wish: &Wish) -> Json {
        let unverified =
            |reason, message| json!({ "id": id.0, "verified": false, "reason": reason, "message": message });
        let Ok(breakpoint) = self.session.breakpoint(id) else { return unverified("failed", "Deleted.") };
        let (location, address) = match (&breakpoint.kind, breakpoint.addresses().first()) {
            _ if !breakpoint.is_enabled => return unverified("failed", "Disabled."),
            (Kind::Watch(_), _) => return json!({ "id": id.0, "verified": true }),
            (Kind::Code { location, .. }, Some(&address)) => (location, address),
            _ if self.session.can_load_code() => {
                return unverified("pending", "No GPU code that is loaded so far is here.");
            }
            _ => return unverified("failed", "The kernel's file has no code here. Compile it with -g."),
        };
        let line = location.place_in(self.session.program(), address).line;
        json!({
            "id": id.0,
            "verified": true,
            "line": line.as_ref().map(|line| self.habits.line_to_editor(line.number)).or(wish.line),
            "source": line.as_ref().map(super::stack::source),
            "instructionReference": format!("{address:#x}"),
        })
    }
}
