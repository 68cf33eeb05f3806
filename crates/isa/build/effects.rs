//! Writes an operation's `Effects`: the facts that can differ between instruction sets.

use crate::facts::{Facts, Result};

pub fn source(facts: &Facts) -> Result<String> {
    if facts.has("space") && !["direction", "cache", "no_access"].iter().any(|key| facts.has(key)) {
        return Err("is a memory operation, so it needs `direction`, `cache` or `no_access`".into());
    }
    let bits = |key, module| facts.bit_set(key, |name| format!("{module}::{}", name.to_uppercase()));
    let flags = ["narrow", "keeps", "swaps", "indexed", "returns_in_data", "store_hints"];
    let fields = [
        ("class", facts.variant("class", "Class")?),
        ("flow", facts.variant_or("flow", "Flow", "Next")),
        ("reads", bits("reads", "implicit")),
        ("writes", bits("writes", "implicit")),
        ("counts", facts.optional_variant("counts", "Counter")),
        ("is_memory", facts.has("space").to_string()),
        ("access", facts.if_present("direction", || access(facts))?),
        ("address", facts.variant_or("address", "AddressMode", "Operands")),
        ("atomic", if is_atomic(facts) { format!("Some({})", atomic(facts)?) } else { "None".into() }),
        ("cache", facts.if_present("cache", || cache_operation(facts))?),
        ("image", bits("image", "image")),
    ];
    let fields = fields.into_iter().chain(flags.map(|key| (key, facts.has(key).to_string())));
    Ok(format!("Effects {{ {} }}", fields.map(|(name, value)| format!("{name}: {value}, ")).collect::<String>()))
}

fn is_atomic(facts: &Facts) -> bool {
    facts.get("direction") == Some("Atomic")
}

fn access(facts: &Facts) -> Result<String> {
    let bytes = match facts.get("bytes") {
        Some("registers") => "BYTES_OF_REGISTERS".into(),
        None if is_atomic(facts) => format!("({}).bytes()", atomic(facts)?),
        _ => facts.required("bytes")?.into(),
    };
    let layout = match facts.get("layout") {
        Some("Formatted") => {
            format!(
                "DataLayout::Formatted {{ components: {}, d16: {} }}",
                facts.required("components")?,
                facts.has("d16")
            )
        }
        Some("Transposed") => format!("DataLayout::Transposed {{ element_bits: {} }}", facts.required("element_bits")?),
        _ => facts.variant_or("layout", "DataLayout", "Plain"),
    };
    Ok(format!(
        "Access {{ space: {}, direction: {}, bytes: {bytes}, addresses: {}.addresses(), to_lds: {}, signed: {}, \
         half: {}, layout: {layout} }}",
        facts.variant("space", "Space")?,
        facts.variant("direction", "Direction")?,
        facts.variant_or("address", "AddressMode", "Operands"),
        facts.has("to_lds"),
        facts.has("signed"),
        facts.optional_variant("half", "Half"),
    ))
}

/// `Inst::atomic` fills in `returns`, which depends on the instruction's modifiers.
fn atomic(facts: &Facts) -> Result<String> {
    Ok(format!(
        "Atomic {{ op: {}, ty: {}, packed: {}, operands: {}, returns: false }}",
        facts.variant("atomic", "AtomicOp")?,
        facts.variant("type", "NumberType")?,
        facts.has("packed"),
        facts.variant_or("operands", "AtomicOperands", "Data"),
    ))
}

fn cache_operation(facts: &Facts) -> Result<String> {
    let (action, cache) = (facts.variant("cache", "CacheAction")?, facts.variant("level", "Cache")?);
    Ok(format!("CacheOperation {{ action: {action}, cache: {cache} }}"))
}
