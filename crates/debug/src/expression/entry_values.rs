//! The entry values of a kernel's parameters, as in `n@entry`. Optimised code seldom gives a parameter a location, but
//! the kernarg segment still holds the value that the launch passed.

use super::Scope;
use super::variables::declared_in;
use crate::Result;
use crate::error::command_error;
use crate::source::Entry;
use crate::target::{Address, Storage};
use crate::value::{Missing, Type, Value};

impl Scope<'_> {
    /// Evaluates `name@entry`.
    pub(super) fn entry_value(&self, name: &str) -> Result<Value> {
        let value = self.lookup(name)?;
        if !self.parameters().any(|it| it.name().is_some_and(|it| it == name)) {
            return Err(command_error!("@entry can be used only for function parameters, not for \"{name}\""));
        }
        Ok(self.kernel_argument(name).unwrap_or_else(|| Value::stored(value.ty, Err(Missing::OptimizedOut))))
    }

    /// Reads a parameter from the kernarg segment. `None` unless the frame is the kernel's. The result is a copy, so
    /// that the user cannot assign to memory that all waves share.
    pub(super) fn kernel_argument(&self, name: &str) -> Option<Value> {
        let ((_, frame), dispatch, image) = (self.frame?, self.dispatch?, self.image()?);
        let kernel = image.function_at(dispatch.entry).filter(|it| it.range.contains(&frame.physical.lookup_pc))?;
        let (slots, parameters) = (image.argument_slots(kernel), self.parameters().collect::<Vec<_>>());
        // The metadata has no names for the arguments. So match them by position, and only if all sizes agree.
        let sizes = parameters.iter().map(|parameter| Type::of(parameter).size());
        (!frame.is_inlined && sizes.eq(slots.iter().map(|slot| slot.len()))).then_some(())?;
        let (parameter, slot) = parameters.iter().zip(slots).find(|(it, _)| it.name().is_some_and(|it| it == name))?;
        let storage = Storage::Memory(Address::global(dispatch.kernarg).plus(slot.start.into()), None);
        let value = Value::stored(Type::of(parameter), Ok(storage)).read(self.state).ok()?;
        Some(Value::computed(value.ty.clone(), value.bytes().ok()?.into_owned()))
    }

    fn parameters(&self) -> impl Iterator<Item = Entry> {
        let function = self.frame.and_then(|(_, frame)| frame.blocks.first());
        function.into_iter().flat_map(declared_in).filter(|it| it.tag() == gimli::DW_TAG_formal_parameter)
    }
}
