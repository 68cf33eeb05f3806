//! Finds device variables, which HIP declares with `__device__`, `__constant__` or `__managed__`.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use wavetap_object::elf::SymbolKind;
use wavetap_object::text::escape;
use wavetap_object::{CodeObject, demangle};

/// A `__managed__` variable `x` has two symbols. `x.managed` holds its initial value. `x` is a pointer, through which
/// code reaches the variable, and which the runtime must set.
const MANAGED_SUFFIX: &str = ".managed";

/// A variable of a code object. Its addresses are the object's own.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceVariable<'a> {
    /// Its symbol's name.
    pub name: Cow<'a, str>,
    /// Where its value is. For a `__managed__` variable that is the initial value, which HIP copies to host memory.
    pub addresses: Range<u64>,
    /// For a `__managed__` variable, where the pointer to its current value is.
    pub managed_pointer: Option<u64>,
}

impl DeviceVariable<'_> {
    /// The size of its value in bytes.
    pub fn size(&self) -> u64 {
        self.addresses.end - self.addresses.start
    }
}

/// Why a name does not pick one variable of a code object.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum VariableError {
    #[error("several device variables of one code object are named {}", escape(.0))]
    Ambiguous(String),
    #[error(transparent)]
    Object(#[from] wavetap_object::Error),
}

/// All variables that `object` defines.
pub fn device_variables<'a>(object: &CodeObject<'a>) -> wavetap_object::Result<Vec<DeviceVariable<'a>>> {
    let mut symbols = object.symbols()?;
    symbols.retain(|it| it.kind == SymbolKind::OBJECT && it.is_defined() && !it.name.ends_with(".kd"));
    let pointers: HashSet<&str> = symbols.iter().filter(|it| it.size == 8).map(|it| &*it.name).collect();
    let owner_of = |name: &str| pointers.get(name.strip_suffix(MANAGED_SUFFIX)?).copied();
    let initial_values: HashMap<_, _> = symbols.iter().filter_map(|it| Some((owner_of(&it.name)?, it))).collect();

    let variables = symbols.iter().filter(|symbol| owner_of(&symbol.name).is_none()).map(|symbol| {
        let initial_value = initial_values.get(&*symbol.name).copied();
        let storage = initial_value.unwrap_or(symbol);
        DeviceVariable {
            name: symbol.name.clone(),
            addresses: storage.value..storage.value.saturating_add(storage.size),
            managed_pointer: initial_value.map(|_| symbol.value),
        }
    });
    Ok(variables.collect())
}

/// The variable of `object` that has this mangled or demangled name.
pub fn find_variable<'a>(object: &CodeObject<'a>, name: &str) -> Result<Option<DeviceVariable<'a>>, VariableError> {
    let mut named = device_variables(object)?.into_iter().filter(|it| it.name == name || demangle(&it.name) == name);
    let Some(first) = named.next() else { return Ok(None) };
    if named.any(|other| other.addresses != first.addresses) {
        return Err(VariableError::Ambiguous(name.to_owned()));
    }
    Ok(Some(first))
}
