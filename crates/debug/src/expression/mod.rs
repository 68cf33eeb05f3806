//! Evaluates C expressions in one frame and one lane of a stopped wave.

mod arithmetic;
mod built_in;
mod clobbered_parameters;
mod enclosing_scopes;
mod entry_values;
mod evaluate;
mod history;
mod lds_layout;
mod location;
mod names;
mod return_value;
mod syntax;
mod token;
mod variables;

use evaluate::Evaluator;
pub(crate) use history::History;

use crate::Result;

use crate::source::Program;
use crate::stack::Frame;
use crate::target::{Address, Dispatch, Lane, State, Wave};
use crate::value::{Format, Printer, Type, TypeKind, Value, unwrap_hip_type};

/// The context in which an expression is evaluated.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub(crate) program: &'a Program,
    pub(crate) state: &'a dyn State,
    pub(crate) frame: Option<(&'a Wave, &'a Frame)>,
    pub(crate) lane: u32,
    pub(crate) history: &'a History,
    /// The wave's dispatch, from which `threadIdx` and the other built-in variables of HIP are computed.
    pub(crate) dispatch: Option<&'a Dispatch>,
}

/// Checks only the syntax of an expression, such as a breakpoint's condition in code that is not loaded yet.
pub(crate) fn check(text: &str) -> Result<()> {
    // Without the debug information any name might be a type, as in `(a) ~b`, so try both readings.
    syntax::parse(text, &|_| false).or_else(|error| syntax::parse(text, &|_| true).map_err(|_| error)).map(drop)
}

impl Scope<'_> {
    pub(crate) fn evaluate(&self, text: &str) -> Result<Value> {
        let expression = syntax::parse(text, &|name| self.is_type(name))?;
        Evaluator { scope: *self, wants_type_only: false }.evaluate(&expression)?.read(self.state)
    }

    /// The type of an expression or a type name, as `whatis` prints it.
    pub(crate) fn type_of(&self, text: &str) -> Result<String> {
        let expression = syntax::parse(text, &|name| self.is_type(name))?;
        let ty = Evaluator { scope: *self, wants_type_only: true }.evaluate(&expression)?.ty;
        Ok(if matches!(expression, syntax::Expression::Type(_)) { ty.unaliased() } else { &ty }.to_string())
    }

    /// The type of an expression or a type name, as `ptype` prints it.
    pub(crate) fn definition_of(&self, text: &str) -> Result<String> {
        let expression = syntax::parse(text, &|name| self.is_type(name))?;
        Ok(Evaluator { scope: *self, wants_type_only: true }.evaluate(&expression)?.ty.definition())
    }

    /// Formats a value as `print` does.
    pub(crate) fn format(&self, value: &Value, format: Format) -> String {
        self.printer(format).with_type(value)
    }

    /// Formats a value as `info locals` does.
    pub(crate) fn format_in_list(&self, value: &Value) -> String {
        self.format_in_list_as(value, Format::Natural)
    }

    pub(crate) fn format_in_list_as(&self, value: &Value, format: Format) -> String {
        self.printer(format).without_type(value)
    }

    /// Formats an argument in a backtrace, where an aggregate is shortened to `...`.
    pub(crate) fn summary(&self, value: &Value) -> String {
        self.printer(Format::Natural).summary(value)
    }

    /// The C string at an address as `x/s` prints it, and the number of bytes that were read.
    pub(crate) fn string_at(&self, address: Address) -> (String, usize) {
        self.printer(Format::Natural).string_at(address)
    }

    /// The members or the elements of a value, or what it points to.
    pub(crate) fn children(&self, value: &Value) -> Vec<(String, Value)> {
        let value = unwrap_hip_type(value).unwrap_or_else(|| value.clone());
        let read = |child: Value| child.read_or_explain(self.state);
        match &*value.ty {
            TypeKind::Record(record) => (record.members().iter())
                .map(|it| (if it.name.is_empty() { "<anonymous>" } else { &it.name }.into(), read(value.member(it))))
                .collect(),
            TypeKind::Array { element, count: Some(count), .. } if element.size() > 0 && value.ty.size() <= 1 << 20 => {
                (0..*count)
                    .map(|index| (format!("[{index}]"), read(value.part(index * element.size(), element.clone()))))
                    .collect()
            }
            TypeKind::Reference { target, .. } | TypeKind::Pointer { target, .. } => {
                let is_data = !matches!(**target, TypeKind::Function { .. }) && value.is_true().unwrap_or(false);
                match value.target(self.current_lane()).ok().filter(|_| is_data).map(read) {
                    Some(record) if matches!(*record.ty, TypeKind::Record(_)) && unwrap_hip_type(&record).is_none() => {
                        self.children(&record)
                    }
                    other => other.map(|target| ("*".into(), target)).into_iter().collect(),
                }
            }
            _ => Vec::new(),
        }
    }

    /// The mask of the lanes that execute the frame's source line.
    pub(crate) fn active_lanes(&self) -> Option<u64> {
        self.frame?.1.physical.active_lanes(self.program, self.state)
    }

    fn printer(&self, format: Format) -> Printer<'_> {
        Printer { program: self.program, state: self.state, lane: self.current_lane(), format }
    }

    fn current_lane(&self) -> Option<Lane> {
        self.frame.map(|(wave, _)| Lane { wave: wave.id, index: self.lane })
    }

    fn is_cpp(&self) -> bool {
        self.frame.and_then(|(_, frame)| frame.blocks.first()).is_some_and(|function| function.is_cpp())
    }

    /// The type of a comparison's result: `bool` in C++, and `int` in C.
    fn boolean_type(&self) -> Type {
        if self.is_cpp() { Type::integer("bool", 1, false) } else { Type::int() }
    }

    fn dollar_value(&self, name: &str) -> Result<Value> {
        self.built_in(name)?.map_or_else(|| self.history.get(name), Ok)
    }
}
