//! Finds operations that no layout reaches, by offering llvm-mc every word in LLVM's library that looks like a mnemonic.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;

use anyhow::Result;
use wavetap_isa_spec::{ColumnSet, Description};
use wavetap_testkit::{Run, llvm};

use super::{LearnedCell, text};
use crate::isa::llvm_mc::LlvmMc;

const PREFIXES: [&str; 11] =
    ["s_", "v_", "ds_", "lds_", "buffer_", "tbuffer_", "flat_", "global_", "scratch_", "image_", "tensor_"];
/// LLVM's own names for its variants, and other spellings of operations that the tables have.
const ALIASES: [&str; 8] = [
    "_t16",
    "_fake16",
    "_op_sel",
    "_gfx1250",
    "v_mul_lo_i32",
    "v_dot4_i32_i8",
    "v_dot8_i32_i4",
    "v_mfma_f32_32x32x4bf16",
];

/// Each as "COLUMN lacks MNEMONIC".
pub fn missing(
    rows: &BTreeMap<String, Vec<LearnedCell>>,
    columns: ColumnSet,
    description: &Description,
    program: Option<&str>,
) -> Result<Vec<String>> {
    let library = fs::read(llvm("llvm-config").arg("--libfiles").text().trim())?;
    let is_letter = |byte: &u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
    let words = library.split(|&byte| byte == 0).map(<[u8]>::trim_ascii).filter(|word| word.iter().all(is_letter));
    let words = words.filter_map(|word| Some(text::mnemonic(str::from_utf8(word).ok()?).0));
    let words: BTreeSet<&str> = words
        .filter(|word| PREFIXES.iter().any(|prefix| word.starts_with(prefix)))
        .filter(|word| !ALIASES.iter().any(|alias| word.ends_with(alias)))
        .collect();

    // An operation answers to the spellings of other generations too, some of them without an underscore.
    let plain = |spelling: &str| spelling.replace('_', "");
    let mut missing = Vec::new();
    for column in columns.iter() {
        let own = rows.values().filter(|cells| cells.iter().any(|(cell, _)| cell.column == column));
        let spellings: HashSet<String> = own.flatten().map(|(cell, _)| plain(&cell.spelling)).collect();
        let others: Vec<&str> = words.iter().copied().filter(|word| !spellings.contains(&plain(word))).collect();
        let column = &description.columns.0[column];
        let known = LlvmMc::new(&column.chips[0], false).program(program).known(&others);
        missing.extend(known.iter().map(|mnemonic| format!("{} lacks {mnemonic}", column.name)));
    }
    Ok(missing)
}
