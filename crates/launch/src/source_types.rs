//! The types of a kernel's parameters in its source, where its metadata or its mangled name tells.

use wavetap_object::{Argument, NumberType};

/// The type of the parameter that is number `index` of the `explicit` ones, or of what it points to, if that is a plain
/// number. `signature` is the kernel's demangled name.
pub(crate) fn number_type(signature: &str, explicit: &[&Argument], index: usize) -> Option<NumberType> {
    let spelling = match &explicit.get(index)?.type_name {
        Some(name) => name,
        None => *parameter_types(signature).filter(|types| types.len() == explicit.len())?.get(index)?,
    };
    let pointee = spelling.rsplit_once('*').map_or(spelling, |(pointee, _)| pointee);
    let words: Vec<_> = pointee.split_whitespace().filter(|word| !["const", "volatile"].contains(word)).collect();
    // A vector, `HIP_vector_type<float, 4u>` or OpenCL's `float4`, counts as its elements.
    let name = words.join(" ");
    let element = name.strip_prefix("HIP_vector_type<").and_then(|rest| rest.split(',').next()).unwrap_or(&name);
    NumberType::named(
        match if element == "_Float16" { element } else { element.trim_end_matches(|it: char| it.is_ascii_digit()) } {
            "half" | "__half" | "_Float16" => "f16",
            "float" => "f32",
            "double" => "f64",
            "short" => "i16",
            "int" => "i32",
            "long" | "long long" => "i64",
            "unsigned short" | "ushort" => "u16",
            "unsigned int" | "uint" => "u32",
            "unsigned long" | "unsigned long long" | "ulong" => "u64",
            _ => return None,
        },
    )
}

/// The types in the parameter list at the end of a demangled name.
fn parameter_types(signature: &str) -> Option<Vec<&str>> {
    let list = signature.strip_suffix(')')?;
    let (mut types, mut end, mut depth) = (Vec::new(), list.len(), 0);
    for (at, mark) in list.char_indices().rev() {
        match mark {
            '(' | ',' if depth == 0 => {
                types.push(&list[at + 1..std::mem::replace(&mut end, at)]);
                if mark == '(' {
                    types.reverse();
                    return Some(types);
                }
            }
            ')' | '>' => depth += 1,
            '(' | '<' => depth -= 1,
            _ => {}
        }
    }
    None
}
