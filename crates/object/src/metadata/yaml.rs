//! The YAML metadata of version 2.

use std::borrow::Cow;
use std::str::Chars;

use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::scanner::TScalarStyle;

use super::{Access, AddressSpace, Argument, ArgumentKind, Arguments, KernelKind, KernelMetadata, Value};
use crate::{Error, Result};

impl Value {
    /// Builds the tree from events, because the library's own loader has no bound on depth or on aliases.
    pub(crate) fn from_yaml(text: &str, offset: u64) -> Result<Self> {
        Ok(next_value(&mut Parser::new_from_str(text), offset, 0)?.unwrap_or(Self::Nil))
    }
}

/// The next value, or `None` at the end of the enclosing one.
fn next_value(parser: &mut Parser<Chars<'_>>, offset: u64, depth: usize) -> Result<Option<Value>> {
    Value::check_depth(depth)?;
    loop {
        let (event, _) = parser.next_token().map_err(|error| {
            Error::malformed(offset + error.marker().index() as u64, format!("bad YAML metadata: {}", error.info()))
        })?;
        let mut children = || std::iter::from_fn(|| next_value(parser, offset, depth + 1).transpose()).collect();
        return Ok(Some(match event {
            Event::Nothing | Event::StreamStart | Event::DocumentStart => continue,
            Event::StreamEnd | Event::DocumentEnd | Event::SequenceEnd | Event::MappingEnd => return Ok(None),
            Event::Alias(_) => return Err(Error::Unsupported("the YAML metadata has an alias".into())),
            Event::Scalar(text, TScalarStyle::Plain, ..) => {
                text.parse().map(Value::Unsigned).or(text.parse().map(Value::Bool)).unwrap_or(Value::String(text))
            }
            Event::Scalar(text, ..) => Value::String(text),
            Event::SequenceStart(..) => Value::Array(children()?),
            Event::MappingStart(..) => {
                let items: Result<Vec<Value>> = children();
                let mut items = items?.into_iter();
                Value::Map(std::iter::from_fn(|| items.next().zip(items.next())).collect())
            }
        }));
    }
}

fn list<'v>(parent: &'v Value, key: &str) -> &'v [Value] {
    parent.get(key).and_then(Value::as_array).unwrap_or_default()
}

fn string<'v>(parent: &'v Value, key: &str) -> Option<&'v str> {
    parent.get(key)?.as_str()
}

fn owned(parent: &Value, key: &str) -> Option<Cow<'static, str>> {
    string(parent, key).map(|text| text.to_owned().into())
}

pub(super) fn kernels(root: &Value) -> Vec<KernelMetadata<'static>> {
    list(root, "Kernels").iter().map(kernel).collect()
}

fn kernel(record: &Value) -> KernelMetadata<'static> {
    let property = |key| record.get("CodeProps")?.get(key);
    let number = |key| property(key)?.as_u32();
    let required = record.get("Attrs").map_or(&[][..], |attributes| list(attributes, "ReqdWorkGroupSize"));
    let mut end = 0;
    KernelMetadata {
        kind: KernelKind::Normal,
        name: owned(record, "Name").unwrap_or_default(),
        symbol: owned(record, "SymbolName").unwrap_or_default(),
        language: owned(record, "Language"),
        kernarg_size: number("KernargSegmentSize").unwrap_or(0),
        kernarg_align: number("KernargSegmentAlign").unwrap_or(0),
        lds_size: number("GroupSegmentFixedSize").unwrap_or(0),
        scratch_size: number("PrivateSegmentFixedSize").unwrap_or(0),
        uses_dynamic_stack: property("IsDynamicCallStack") == Some(&Value::Bool(true)),
        sgprs: number("NumSGPRs"),
        vgprs: number("NumVGPRs"),
        agprs: None,
        sgpr_spills: number("NumSpilledSGPRs").unwrap_or(0),
        vgpr_spills: number("NumSpilledVGPRs").unwrap_or(0),
        max_flat_workgroup_size: number("MaxFlatWorkGroupSize"),
        wave_size: None,
        required_workgroup_size: required.iter().filter_map(Value::as_u32).collect::<Vec<_>>().try_into().ok(),
        uniform_workgroup_size: false,
        arguments: Arguments::Decoded(list(record, "Args").iter().map(|it| argument(it, &mut end)).collect()),
    }
}

/// Version 2 gives each argument's alignment but no offset. `end` is where the previous argument ends, and is advanced.
fn argument(record: &Value, end: &mut u32) -> Argument<'static> {
    let number = |key| record.get(key)?.as_u32();
    let access = |key| Access::from_name(string(record, key)?);
    let size = number("Size").unwrap_or(0);
    let offset = end.checked_next_multiple_of(number("Align").unwrap_or(1)).unwrap_or(*end);
    *end = offset.saturating_add(size);
    Argument {
        name: owned(record, "Name"),
        type_name: owned(record, "TypeName"),
        offset,
        size,
        kind: string(record, "ValueKind").map_or(ArgumentKind::Unknown, ArgumentKind::from_name_or_unknown),
        address_space: string(record, "AddrSpaceQual").and_then(AddressSpace::from_name),
        access: access("ActualAccQual").or(access("AccQual")),
        pointee_align: number("PointeeAlign"),
    }
}
