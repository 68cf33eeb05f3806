//! The requests for scopes, variables and expressions.
//!
//! The protocol has no notion of lanes. So a frame shows the locals of its wave's selected lane, and has an extra scope
//! that lists every lane with its locals.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::Adapter;
use crate::Result;
use crate::error::command_error;
use crate::expression::Scope;
use crate::session::{Focus, ThreadId};
use crate::value::{Format, Value};

/// The number by which the editor refers to a [`Handle`]. It is valid until the inferior is resumed.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
pub(super) struct Reference(usize);

/// What a frame ID or a variables reference refers to.
#[derive(Clone)]
pub(super) enum Handle {
    Nothing,
    /// A thread and a frame level. There is no lane, because a frame follows the selected lane.
    Frame(ThreadId, usize),
    Locals(Focus),
    Lanes(Focus),
    Registers(Focus),
    Children(Option<Focus>, Variable),
}

#[derive(Clone)]
pub(super) struct Variable {
    /// A C expression for the variable, if there is one.
    expression: Option<String>,
    value: Value,
}

type Named = (String, Variable);

/// The handles that have been given to the editor since the last stop.
#[derive(Default)]
pub(super) struct Handles {
    live: Vec<Handle>,
    frames: HashMap<(u32, usize), Reference>,
    /// The number of expired handles. Their numbers are not reused, so that a late request fails instead of getting
    /// another variable.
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
        handle.ok_or_else(|| command_error!("Nothing has the number {number}, or the program has run since."))
    }

    pub(super) fn expire(&mut self) {
        *self = Self { expired: (self.expired + self.live.len()) % (1 << 30), ..Self::default() };
    }
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub(super) struct ValueFormat {
    hex: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ScopesArguments {
    frame_id: Reference,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct VariablesArguments {
    variables_reference: Reference,
    start: Option<usize>,
    /// The largest number of variables to return. Zero means all.
    count: Option<usize>,
    format: Option<ValueFormat>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct EvaluateArguments {
    pub(super) expression: String,
    pub(super) frame_id: Option<Reference>,
    pub(super) context: Option<String>,
    /// The value to assign, in a `setExpression` request.
    value: Option<String>,
    format: Option<ValueFormat>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SetVariableArguments {
    variables_reference: Reference,
    name: String,
    value: String,
    format: Option<ValueFormat>,
}

/// The expression for the child `name` of the expression `whole`, as [`Scope::children`] names it.
fn child_expression(whole: &str, is_pointer: bool, name: &str) -> Option<String> {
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
    /// The focus for an editor's frame ID, or the current focus if there is no ID.
    pub(super) fn focus_of(&self, frame: Option<Reference>) -> Result<Option<Focus>> {
        match frame.map(|frame| self.handles.get(frame)).transpose()? {
            None => Ok(self.session.focus()),
            Some(&Handle::Frame(thread, frame)) => Ok(Some(Focus { frame, ..self.session.innermost_focus(thread)? })),
            Some(_) => Ok(None),
        }
    }

    pub(super) fn scopes(&mut self, arguments: ScopesArguments) -> Result<Json> {
        let position = self.focus_of(Some(arguments.frame_id))?;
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

    pub(super) fn variables(&mut self, arguments: VariablesArguments) -> Result<Json> {
        let (start, most) =
            (arguments.start.unwrap_or(0), arguments.count.filter(|&count| count > 0).unwrap_or(usize::MAX));
        let variables = match *self.handles.get(arguments.variables_reference)? {
            Handle::Lanes(at) => self.lanes(at)?.into_iter().skip(start).take(most).collect(),
            _ => {
                let (from, contents) = self.contents(arguments.variables_reference)?;
                self.variables_to_json(from, contents.into_iter().skip(start).take(most), arguments.format)?
            }
        };
        Ok(json!({ "variables": variables }))
    }

    fn lanes(&mut self, at: Focus) -> Result<Vec<Json>> {
        let wave = self.session.wave_of(at.thread)?;
        self.session.with_scope(Some(at), |scope| {
            let active = scope.active_lanes().unwrap_or(wave.exec);
            let describe = |lane| {
                let scope = Scope { lane, ..scope };
                let item = scope.evaluate("threadIdx").ok().filter(|item| item.bytes().is_ok());
                let state = if active >> lane & 1 == 1 { "active" } else { "inactive" };
                let value =
                    item.map_or(state.into(), |item| format!("{state}, threadIdx = {}", scope.format_in_list(&item)));
                let reference = self.handles.add(Handle::Locals(Focus { lane, ..at }));
                json!({ "name": format!("Lane {lane}"), "value": value, "variablesReference": reference })
            };
            Ok((0..wave.size.lanes()).map(describe).collect())
        })
    }

    /// The current variables of a scope or a structured variable, and the focus in which they are evaluated.
    fn contents(&self, container: Reference) -> Result<(Option<Focus>, Vec<Named>)> {
        let handle = self.handles.get(container)?;
        let from = match *handle {
            Handle::Locals(at) | Handle::Registers(at) => Some(at),
            Handle::Children(from, _) => from,
            _ => return Err(command_error!("This reference has no variables.")),
        };
        let contents = self.session.with_scope(from, |scope| match handle {
            Handle::Registers(at) => {
                let registers = scope.state.registers(self.session.wave_of(at.thread)?.id)?;
                let read = |name: String| {
                    let expression = format!("${name}");
                    Ok((name, Variable { value: scope.evaluate(&expression)?, expression: Some(expression) }))
                };
                registers.iter().map(ToString::to_string).map(read).collect()
            }
            Handle::Children(_, Variable { expression, value }) => {
                let value = value.reread(scope.state).unwrap_or_else(|_| value.clone());
                let name_of = |name: &str, part: &Value| {
                    let (whole, star) = (expression.as_ref()?, if value.is_pointer() { "*" } else { "" });
                    let member = child_expression(whole, value.is_pointer(), name)?;
                    let is_base = part.type_name() == name && scope.type_of(&member).is_err();
                    Some(if is_base { format!("('{name}'){star}({whole})") } else { member })
                };
                let parts = scope.children(&value).into_iter();
                Ok(parts.map(|(name, value)| (name_of(&name, &value), name, value)).map(variable).collect())
            }
            _ => {
                // Code without debug information has no variables, which is not an error.
                let [arguments, locals] = [scope.arguments(), scope.locals()].map(Result::unwrap_or_default);
                // Variables of inner blocks come first, and hide outer ones of the same name.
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
    pub(super) fn expression_of(&self, container: Reference, name: &str) -> Result<(Option<Focus>, String)> {
        let (from, contents) = self.contents(container)?;
        let (_, found) = contents
            .into_iter()
            .find(|(it, _)| it == name)
            .ok_or_else(|| command_error!("There is no variable `{name}` in this scope."))?;
        Ok((
            from,
            found.expression.ok_or_else(|| {
                command_error!("`{name}` cannot be set or watched, because no expression refers to it.")
            })?,
        ))
    }

    fn variables_to_json(
        &mut self,
        from: Option<Focus>,
        variables: impl Iterator<Item = Named>,
        format: Option<ValueFormat>,
    ) -> Result<Vec<Json>> {
        let hex = format.unwrap_or_default().hex;
        // Give an `evaluateName` only in the selected lane, because that is where the editor would evaluate it.
        let is_selected =
            from.is_none_or(|at| self.session.innermost_focus(at.thread).is_ok_and(|top| top.lane == at.lane));
        self.session.with_scope(from, |scope| {
            let describe = |(name, variable): Named| {
                let (value, parts) = (&variable.value, scope.children(&variable.value));
                let pointee = value.as_address().ok().filter(|_| value.is_pointer());
                let address = pointee.or(value.memory_range().map(|(address, _)| address));
                let mut json = json!({
                    "name": name,
                    "value": if hex { scope.format(value, Format::Hex) } else { scope.format_in_list(value) },
                    "type": value.type_name(),
                    "evaluateName": variable.expression.as_ref().filter(|_| is_selected),
                    "memoryReference": address.map(|it| it.to_string()),
                    "indexedVariables": parts.first().filter(|(name, _)| name == "[0]").map(|_| parts.len()),
                    "variablesReference": 0,
                });
                if !parts.is_empty() {
                    json["variablesReference"] = json!(self.handles.add(Handle::Children(from, variable)));
                }
                json
            };
            Ok(variables.map(describe).collect())
        })
    }

    /// Handles both `evaluate` and `setExpression`.
    pub(super) fn evaluate(&mut self, evaluation: EvaluateArguments) -> Result<Json> {
        let EvaluateArguments { expression, frame_id, context, value, format } = evaluation;
        let from = self.focus_of(frame_id)?;
        if let Some(value) = value {
            return self.assign(from, expression, &value, format);
        } else if context.as_deref() == Some("hover") && assigns(&expression) {
            return Err(command_error!("A hover expression may not change the program."));
        }
        let mut body = self.evaluate_to_json(from, &expression, expression.clone(), format)?;
        body["result"] = body["value"].take();
        Ok(body)
    }

    pub(super) fn set_variable(&mut self, assignment: SetVariableArguments) -> Result<Json> {
        let (from, expression) = self.expression_of(assignment.variables_reference, &assignment.name)?;
        self.assign(from, expression, &assignment.value, assignment.format)
    }

    fn assign(
        &mut self,
        from: Option<Focus>,
        lvalue: String,
        value: &str,
        format: Option<ValueFormat>,
    ) -> Result<Json> {
        crate::expression::check(value)?;
        self.evaluate_to_json(from, &format!("({lvalue}) = ({value})"), lvalue, format)
    }

    /// Evaluates `text`, and describes the result as the variable `expression`. The two differ in an assignment.
    fn evaluate_to_json(
        &mut self,
        from: Option<Focus>,
        text: &str,
        expression: String,
        format: Option<ValueFormat>,
    ) -> Result<Json> {
        let value = self.session.with_scope(from, |scope| scope.evaluate(text))?;
        from.map_or(Ok(()), |at| self.session.refresh_thread(at.thread))?;
        let result = variable((Some(expression), String::new(), value));
        let mut body = self.variables_to_json(from, [result].into_iter(), format)?.remove(0);
        (body["name"], body["evaluateName"]) = Default::default();
        Ok(body)
    }
}

fn variable((expression, name, value): (Option<String>, String, Value)) -> Named {
    (name, Variable { expression, value })
}

/// Whether an expression contains an assignment, an increment or a decrement.
fn assigns(expression: &str) -> bool {
    let shifts = ["++", "--", "<<=", ">>="].iter().any(|operator| expression.contains(operator));
    shifts || ["==", "!=", "<=", ">="].iter().fold(expression.to_owned(), |rest, it| rest.replace(it, "")).contains('=')
}
