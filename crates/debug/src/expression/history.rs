//! The values that `print` has shown, and the user's convenience variables.

use std::cell::RefCell;
use std::collections::HashMap;

use crate::Result;
use crate::error::command_error;
use crate::value::{Type, Value};

/// GDB's value history (`$1`) and convenience variables (`$name`).
#[derive(Default)]
pub(crate) struct History {
    values: RefCell<Vec<Value>>,
    variables: RefCell<HashMap<String, Value>>,
}

impl History {
    /// Appends a value to the history, and returns its number: the N of `$N`.
    pub(crate) fn record(&self, value: Value) -> usize {
        self.values.borrow_mut().push(value);
        self.values.borrow().len()
    }

    /// Sets a convenience variable such as `$_thread` to an integer. `name` is without the `$`.
    pub(crate) fn set(&self, name: &str, number: i64) {
        let size = if i32::try_from(number).is_ok() { 4 } else { 8 };
        self.variables.borrow_mut().insert(name.into(), Value::integer(Type::promoted(size, true), number));
    }

    /// Sets a convenience variable to a copy of a value.
    pub(super) fn set_variable(&self, name: &str, value: Value) -> Result<Value> {
        let copy = Value::computed(value.ty.clone(), value.bytes()?.into_owned());
        self.variables.borrow_mut().insert(name.into(), copy.clone());
        Ok(copy)
    }

    /// Looks up `$`, `$$`, `$$2`, `$7` or `$name`. `name` is without the first `$`.
    pub(super) fn get(&self, name: &str) -> Result<Value> {
        if !is_history(name) {
            return Ok(self.variables.borrow().get(name).cloned().unwrap_or_else(Value::void));
        }
        let values = self.values.borrow();
        let number = |digits: &str| digits.parse().unwrap_or(usize::MAX);
        let back = match name.strip_prefix('$') {
            Some("") => 1,
            Some(digits) => number(digits),
            None if name.is_empty() || number(name) == 0 => 0,
            None => (values.len().checked_sub(number(name)))
                .ok_or_else(|| command_error!("History has not yet reached ${name}."))?,
        };
        match values.iter().rev().nth(back) {
            Some(value) => Ok(value.clone()),
            None if values.is_empty() && back <= 1 => Ok(Value::void()),
            None => Err(command_error!("History does not go back to $${back}.")),
        }
    }
}

/// Whether `$name` refers to the value history, as `$`, `$$2` and `$7` do.
pub(super) fn is_history(name: &str) -> bool {
    name.strip_prefix('$').unwrap_or(name).bytes().all(|digit| digit.is_ascii_digit())
}
