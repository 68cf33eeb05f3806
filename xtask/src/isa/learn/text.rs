//! Reads what llvm-mc prints.

/// The mnemonic without its suffix, and the suffix.
pub fn mnemonic(text: &str) -> (&str, &str) {
    let word = text.split(' ').next().unwrap_or_default();
    let suffix = ["_e64_dpp", "_e32", "_e64", "_dpp", "_sdwa"].into_iter().find(|suffix| word.ends_with(suffix));
    word.split_at(word.len() - suffix.map_or(0, str::len))
}

/// The operands, each with LLVM's complaint about it, if any.
pub fn operands(text: &str) -> Vec<&str> {
    let rest = text.split_once(' ').map_or("", |(_, rest)| rest).trim_start();
    let (mut operands, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, letter) in rest.char_indices().chain([(rest.len(), ' ')]) {
        match letter {
            '(' | '[' => depth += 1,
            ')' | ']' => depth -= 1,
            '*' => depth += if rest[..at].ends_with('/') { 1 } else { -1 },
            ',' | ' ' if depth == 0 => {
                operands.extend(Some(&rest[start..at]).filter(|operand| !operand.is_empty()));
                start = at + 1;
            }
            _ => {}
        }
    }
    operands
}

pub struct Register {
    pub file: char,
    pub first: u32,
    pub count: u32,
    pub half: bool,
}

pub fn register(operand: &str) -> Option<Register> {
    let operand = operand.trim_start_matches('[').split(['/', ',']).next()?;
    let file = operand.chars().next().filter(|file| "vsa".contains(*file))?;
    let numbers = operand[1..].trim_end_matches(".l").trim_matches(['[', ']']);
    let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
    let (first, last): (u32, u32) = (first.parse().ok()?, last.parse().ok()?);
    Some(Register { file, first, count: last + 1 - first, half: operand.ends_with(".l") })
}

/// Whether the text mentions the modifier.
pub fn shows(modifier: &str, text: &str) -> bool {
    let any = |marks: &[&str]| marks.iter().any(|mark| text.contains(mark));
    match modifier.trim_end_matches(['0', '1', '2']) {
        "neg" => any(&[" -", "neg(", "neg_lo:"]),
        "abs" => any(&["|"]),
        "sext" => any(&["sext("]),
        "op_sel" | "op_sel_dst" => any(&["op_sel:", ".h"]),
        stem @ ("neg_hi" | "op_sel_hi") => any(&[&format!("{stem}:")]),
        "omod" => any(&["mul:", "div:"]),
        "neg_matrices" => any(&[" neg:"]),
        "swizzle" => any(&["swizzle("]),
        "sve" => true,
        _ if modifier == "offset" && text.starts_with("s_") => true,
        _ => {
            !any(&["swizzle("]) && modifier == "offset" && any(&[" offset:"])
                || modifier != "offset" && has_word(text, modifier)
        }
    }
}

fn has_word(text: &str, name: &str) -> bool {
    text.split(' ').any(|word| word.split(':').next() == Some(name))
}

/// How many entries the first list such as `op_sel:[0,1]` has.
pub fn list_length(text: &str) -> Option<u32> {
    let list = ["op_sel:[", "op_sel_hi:[", "neg_lo:[", "neg_hi:["].iter().find_map(|name| text.split_once(name))?.1;
    Some(list.split(']').next()?.split(',').count() as u32)
}

/// The type of an immediate, from the texts for the values 0, 1 and 69.
pub fn immediate_type([zero, one, large]: [&str; 3]) -> &'static str {
    const NAMED: [(&str, &str); 9] = [
        ("vmcnt(", "waitcnt"),
        ("hwreg(", "hwreg"),
        ("sendmsg(", "sendmsg"),
        ("instid0(", "delay"),
        ("depctr_", "depctr"),
        ("gpr_idx(", "gpr_idx"),
        ("attr0.", "attr"),
        (" p20", "slot"),
        ("UC_VERSION", "version"),
    ];
    let named = NAMED.iter().find(|(mark, _)| zero.contains(mark) || one.contains(mark));
    match named {
        Some((_, name)) => name,
        None if one.contains("0x1") => "hex",
        None if large.contains("0x45") => "number",
        None if operands(zero).len() < operands(one).len() => "optional",
        None => "decimal",
    }
}

/// The types that a mnemonic names: of its result and of its sources.
pub fn named_types(spelling: &str) -> (&str, &str) {
    let is_type =
        |word: &&str| word.trim_start_matches(['b', 'f', 'i', 'u', 'p']).parse::<u32>().is_ok() && word.len() > 1;
    let mut types = spelling.split('_').filter(is_type);
    let first = types.next().unwrap_or("");
    (first, types.next_back().unwrap_or(first))
}
