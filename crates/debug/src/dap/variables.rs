//! Scopes, variables and expressions.
//!
//! The protocol has no lanes. A frame shows the locals of its wave's selected lane, and has a scope that lists every
//! lane with its own.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::Adapter;
use crate::Result;
use crate::error::refusal;
use crate::expression::Scope;
use crate::session::{Position, ThreadId};
use crate::value::{Format, Value};

/// The editor's number for a [`Handle`]. It is good until the program moves.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
pub(super) struct Reference(usize);

#[derive(Clone)]
pub(super) enum Handle {
    Nothing,
    /// It has no lane, because it follows the selection.
    Frame(ThreadId, usize),
    Locals(Position),
    Lanes(Position),
    Registers(Position),
    Parts(Option<Position>, Variable),
}

#[derive(Clone)]
pub(super) struct Variable {
    /// What names it in C, if anything does.
    expression: Option<String>,
    value: Value,
}

type Named = (String, Variable);

#[derive(Default)]
pub(super) struct Handles {
    live: Vec<Handle>,
    frames: HashMap<(u32, usize), Reference>,
    /// How many have expired. Their numbers are not used again, so that a late request gets no wrong answer.
    expired: usize,
}

impl Handles {
    pub(super) fn add(&mut self, handle: Handle) -> Reference {
        self.live.push(handle);
        Reference(self.expired + self.live.len())
    }

    pub(super) fn frame(&mut self, thread: ThreadId, level: usize) -> Reference {
        let known = self.frames.get(&(thread.0, level)).copied();
        let reference = known.unwrap_or_else(|| self.add(Handle::Frame(thread, level)));
        self.frames.insert((thread.0, level), reference);
        reference
    }

    fn get(&self, Reference(number): Reference) -> Result<&Handle> {
        let handle = number.checked_sub(self.expired + 1).and_then(|index| self.live.get(index));
        handle.ok_or_else(|| refusal!("Nothing has the number {number}, or the program has run since."))
    }

    pub(super) fn expire(&mut self) {
        *self = Self { expired: (self.expired + self.live.len()) % (1 << 30), ..Self::default() };
    }
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub(super) struct Style {
    hex: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ScopesQuery {
    frame_id: Reference,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct VariablesQuery {
    variables_reference: Reference,
    start: Option<usize>,
    /// Zero is all.
    count: Option<usize>,
    format: Option<Style>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Evaluation {
    pub(super) expression: String,
    pub(super) frame_id: Option<Reference>,
    pub(super) context: Option<String>,
    /// For `setExpression`.
    value: Option<String>,
    format: Option<Style>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Assignment {
    variables_reference: Reference,
    name: String,
    value: String,
    format: Option<Style>,
}

/// The expression for one of [`Scope::children`].
fn part_of(whole: &str, is_pointer: bool, name: &str) -> Option<String> {
    let is_postfix = whole.replace("->", ".").chars().all(|it| it.is_alphanumeric() || "_$.[]".contains(it));
    let whole = if is_postfix { whole.into() } else { format!("({whole})") };
    Some(match name.chars().next()? {
        '*' => format!("*{whole}"),
        '[' => format!("{whole}{name}"),
        '<' => return None,
        _ => format!("{whole}{}{name}", if is_pointer { "->" } else { "." }),
    })
}

impl Adapter {
    /// With no frame, the selected one.
    pub(super) fn position_of(&self, frame: Option<Reference>) -> Result<Option<Position>> {
        match frame.map(|frame| self.handles.get(frame)).transpose()? {
            None => Ok(self.session.focus()),
            Some(&Handle::Frame(thread, frame)) => Ok(Some(Position { frame, ..self.session.top_of(thread)? })),
            Some(_) => Ok(None),
        }
    }

    pub(super) fn scopes(&mut self, query: ScopesQuery) -> Result<Json> {
        let position = self.position_of(Some(query.frame_id))?;
        let Some(at) = position.filter(|at| self.session.wave_of(at.thread).is_ok()) else {
            return Ok(json!({ "scopes": [] }));
        };
        let scopes = [
            (format!("Locals (lane {})", at.lane), Some("locals"), Handle::Locals(at)),
            ("Lanes".into(), None, Handle::Lanes(at)),
            ("Registers".into(), Some("registers"), Handle::Registers(at)),
        ];
        let scopes = scopes.map(|(name, hint, handle)| {
            let (expensive, reference) = (hint != Some("locals"), self.handles.add(handle));
            json!({ "name": name, "presentationHint": hint, "variablesReference": reference, "expensive": expensive })
        });
        Ok(json!({ "scopes": scopes }))
    }

    pub(super) fn variables(&mut self, query: VariablesQuery) -> Result<Json> {
        let (start, most) = (query.start.unwrap_or(0), query.count.filter(|&count| count > 0).unwrap_or(usize::MAX));
        let variables = match *self.handles.get(query.variables_reference)? {
            Handle::Lanes(at) => self.lanes(at)?.into_iter().skip(start).take(most).collect(),
            _ => {
                let (from, contents) = self.contents(query.variables_reference)?;
                self.present(from, contents.into_iter().skip(start).take(most), query.format)?
            }
        };
        Ok(json!({ "variables": variables }))
    }

    fn lanes(&mut self, at: Position) -> Result<Vec<Json>> {
        let wave = self.session.wave_of(at.thread)?;
        self.session.look(Some(at), |scope| {
            let active = scope.active_lanes().unwrap_or(wave.exec);
            let describe = |lane| {
                let scope = Scope { lane, ..scope };
                let item = scope.evaluate("threadIdx").ok().filter(|item| item.bytes().is_ok());
                let state = if active >> lane & 1 == 1 { "active" } else { "inactive" };
                let value = item.map_or(state.into(), |item| format!("{state}, threadIdx = {}", scope.listed(&item)));
                let reference = self.handles.add(Handle::Locals(Position { lane, ..at }));
                json!({ "name": format!("Lane {lane}"), "value": value, "variablesReference": reference })
            };
            Ok((0..wave.size.lanes()).map(describe).collect())
        })
    }

    /// What a container holds now, and where that is seen from.
    fn contents(&self, container: Reference) -> Result<(Option<Position>, Vec<Named>)> {
        let handle = self.handles.get(container)?;
        let from = match *handle {
            Handle::Locals(at) | Handle::Registers(at) => Some(at),
            Handle::Parts(from, _) => from,
            _ => return Err(refusal!("This has no variables.")),
        };
        let contents = self.session.look(from, |scope| match handle {
            Handle::Registers(at) => {
                let registers = scope.state.registers(self.session.wave_of(at.thread)?.id)?;
                let read = |name: String| {
                    let expression = format!("${name}");
                    Ok((name, Variable { value: scope.evaluate(&expression)?, expression: Some(expression) }))
                };
                registers.iter().map(ToString::to_string).map(read).collect()
            }
            Handle::Parts(_, Variable { expression, value }) => {
                let value = value.reread(scope.state).unwrap_or_else(|_| value.clone());
                let name_of = |name: &str, part: &Value| {
                    let (whole, star) = (expression.as_ref()?, if value.is_pointer() { "*" } else { "" });
                    let member = part_of(whole, value.is_pointer(), name)?;
                    let is_base = part.type_name() == name && scope.type_of(&member).is_err();
                    Some(if is_base { format!("('{name}'){star}({whole})") } else { member })
                };
                let parts = scope.children(&value).into_iter();
                Ok(parts.map(|(name, value)| (name_of(&name, &value), name, value)).map(variable).collect())
            }
            _ => {
                // Code with no debug information has no locals, which is no failure.
                let [arguments, locals] = [scope.arguments(), scope.locals()].map(Result::unwrap_or_default);
                // Inner blocks come first, and hide the names of outer ones.
                let mut seen = HashSet::new();
                let mut name = |(name, value): (String, Value)| match seen.insert(name.clone()) {
                    true => variable((Some(name.clone()), name, value)),
                    false => variable((None, format!("{name} (hidden)"), value)),
                };
                let locals: Vec<_> = locals.into_iter().map(&mut name).collect();
                Ok(arguments.into_iter().map(name).chain(locals).collect())
            }
        })?;
        Ok((from, contents))
    }

    /// The expression for a variable in a container.
    pub(super) fn expression_of(&self, container: Reference, name: &str) -> Result<(Option<Position>, String)> {
        let (from, contents) = self.contents(container)?;
        let (_, found) =
            contents.into_iter().find(|(it, _)| it == name).ok_or_else(|| refusal!("No `{name}` is here."))?;
        Ok((from, found.expression.ok_or_else(|| refusal!("No expression names `{name}`."))?))
    }

    fn present(
        &mut self,
        from: Option<Position>,
        variables: impl Iterator<Item = Named>,
        style: Option<Style>,
    ) -> Result<Vec<Json>> {
        let hex = style.unwrap_or_default().hex;
        // The editor evaluates names in the selected lane.
        let is_selected = from.is_none_or(|at| self.session.top_of(at.thread).is_ok_and(|top| top.lane == at.lane));
        self.session.look(from, |scope| {
            let describe = |(name, variable): Named| {
                let (value, parts) = (&variable.value, scope.children(&variable.value));
                let pointee = value.as_address().ok().filter(|_| value.is_pointer());
                let mut json = json!({
                    "name": name,
                    "value": if hex { scope.format(value, Format::Hex) } else { scope.listed(value) },
                    "type": value.type_name(),
                    "evaluateName": variable.expression.as_ref().filter(|_| is_selected),
                    "memoryReference": pointee.or(value.place().map(|(address, _)| address)).map(|it| it.to_string()),
                    "indexedVariables": parts.first().filter(|(name, _)| name == "[0]").map(|_| parts.len()),
                    "variablesReference": 0,
                });
                if !parts.is_empty() {
                    json["variablesReference"] = json!(self.handles.add(Handle::Parts(from, variable)));
                }
                json
            };
            Ok(variables.map(describe).collect())
        })
    }

    /// Also answers `setExpression`.
    pub(super) fn evaluate(&mut self, evaluation: Evaluation) -> Result<Json> {
        let Evaluation { expression, frame_id, context, value, format } = evaluation;
        let from = self.position_of(frame_id)?;
        if let Some(value) = value {
            return self.assign(from, expression, &value, format);
        } else if context.as_deref() == Some("hover") && assigns(&expression) {
            return Err(refusal!("An expression under the mouse may not change the program."));
        }
        let mut body = self.compute(from, &expression, expression.clone(), format)?;
        body["result"] = body["value"].take();
        Ok(body)
    }

    pub(super) fn set_variable(&mut self, assignment: Assignment) -> Result<Json> {
        let (from, expression) = self.expression_of(assignment.variables_reference, &assignment.name)?;
        self.assign(from, expression, &assignment.value, assignment.format)
    }

    fn assign(&mut self, from: Option<Position>, place: String, value: &str, style: Option<Style>) -> Result<Json> {
        crate::expression::check(value)?;
        self.compute(from, &format!("({place}) = ({value})"), place, style)
    }

    /// Evaluates `text`, and presents the result as what `expression` names.
    fn compute(
        &mut self,
        from: Option<Position>,
        text: &str,
        expression: String,
        style: Option<Style>,
    ) -> Result<Json> {
        let value = self.session.look(from, |scope| scope.evaluate(text))?;
        from.map_or(Ok(()), |at| self.session.reread(at.thread))?;
        let result = variable((Some(expression), String::new(), value));
        let mut body = self.present(from, [result].into_iter(), style)?.remove(0);
        (body["name"], body["evaluateName"]) = Default::default();
        Ok(body)
    }
}

fn variable((expression, name, value): (Option<String>, String, Value)) -> Named {
    (name, Variable { expression, value })
}

fn assigns(expression: &str) -> bool {
    let shifts = ["++", "--", "<<=", ">>="].iter().any(|operator| expression.contains(operator));
    shifts || ["==", "!=", "<=", ">="].iter().fold(expression.to_owned(), |rest, it| rest.replace(it, "")).contains('=')
}
