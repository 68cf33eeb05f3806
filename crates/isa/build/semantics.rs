//! Writes an operation's `Semantics`: the facts that are the same in every instruction set.

use crate::facts::{Facts, Result};
use crate::source::camel_case;

pub fn source(facts: &Facts, is_operation: impl Fn(&str) -> bool) -> Result<String> {
    let class = facts.required("class")?;
    if matches!(class, "ScalarAlu" | "VectorAlu" | "Matrix") && !facts.has("untyped") {
        facts.required("source")?;
    }
    if class == "Matrix" && !facts.has("no_shape") {
        facts.required("m")?;
    }
    let operation = |key| match facts.get(key) {
        Some(name) if !is_operation(name) => Err(format!("has `{key}:{name}`, which is not an operation")),
        _ => Ok(facts.optional_variant(key, "Op")),
    };
    let fields = [
        ("properties", facts.bit_set("is", |name| format!("Property::{}.bit()", camel_case(name)))),
        ("result", facts.optional_variant("result", "NumberType")),
        ("source", facts.optional_variant("source", "NumberType")),
        ("comparison", facts.if_present("compare", || comparison(facts))?),
        ("logic", facts.if_present("logic", || logic(facts))?),
        ("scaled_conversion", facts.if_present("scaled", || scaled_conversion(facts))?),
        ("matrix", facts.if_present("m", || matrix(facts))?),
        ("each_half", operation("each_half")?),
        ("as_vector", operation("as_vector")?),
    ];
    Ok(format!("Semantics {{ {} }}", fields.map(|(name, value)| format!("{name}: {value}")).join(", ")))
}

fn number_type(facts: &Facts, key: &str) -> Result<String> {
    facts.variant(key, "NumberType")
}

fn comparison(facts: &Facts) -> Result<String> {
    Ok(format!(
        "Comparison {{ predicate: {}, ty: {}, writes_exec: {} }}",
        facts.variant("compare", "Predicate")?,
        number_type(facts, "source")?,
        facts.list("writes").any(|register| register == "exec"),
    ))
}

fn logic(facts: &Facts) -> Result<String> {
    Ok(format!(
        "ScalarLogic {{ op: {}, ty: {}, exec: {} }}",
        facts.variant("logic", "LogicOp")?,
        number_type(facts, "source")?,
        facts.optional_variant("exec", "ExecUpdate"),
    ))
}

fn scaled_conversion(facts: &Facts) -> Result<String> {
    Ok(format!(
        "ScaledConversion {{ to: {}, from: {}, count: {}, interleaved: {} }}",
        number_type(facts, "result")?,
        number_type(facts, "source")?,
        facts.required("scaled")?,
        facts.has("interleaved"),
    ))
}

fn matrix(facts: &Facts) -> Result<String> {
    let (a, d) = (number_type(facts, "source")?, number_type(facts, "result")?);
    Ok(format!(
        "MatrixShape {{ m: {}, n: {}, k: {}, blocks: {}, a: {a}, b: {}, c: {}, d: {d}, sparse: {} }}",
        facts.required("m")?,
        facts.required("n")?,
        facts.required("k")?,
        facts.get("blocks").unwrap_or("1"),
        number_type(facts, "b").unwrap_or_else(|_| a.clone()),
        number_type(facts, "c").unwrap_or_else(|_| d.clone()),
        facts.has("sparse"),
    ))
}
