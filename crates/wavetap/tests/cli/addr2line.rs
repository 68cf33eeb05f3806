//! `wavetap addr2line`

use std::path::Path;

use serde_json::{Value, json};
use wavetap_testkit::{Compile, Run, llvm, sample};

use crate::support::{Expect, json_lines, wavetap};

const SOURCE: &str = "\
static inline int inner(volatile int *p) {
    return *p * 3;
}
static inline int outer(volatile int *p) {
    return inner(p) + inner(p + 1);
}
__attribute__((amdgpu_kernel)) void first(int *p) {
    *p = outer(p);
}
__attribute__((amdgpu_kernel)) void second(int *p) {
    *p = 2;
}
";

fn compile(flags: &[&str]) -> Compile {
    Compile::c(SOURCE).gpu("gfx1100").flags(["-O2"]).flags(flags)
}

/// The start and end of the kernel `first`.
fn first_kernel(object: &Path) -> (u64, u64) {
    let symbols = llvm("llvm-nm").arg("--print-size").arg(object).text();
    let words: Vec<_> = symbols.lines().find(|line| line.ends_with(" first")).unwrap().split(' ').collect();
    let [start, size] = [0, 1].map(|index| u64::from_str_radix(words[index], 16).unwrap());
    (start, start + size)
}

#[test]
fn frames_are_those_of_llvm_symbolizer() {
    for flags in [&["-g"][..], &["-gdwarf-4"], &["-gline-tables-only"], &["-g", "-gz=zlib"], &["-g", "-c"]] {
        let object = compile(flags).path();
        let (start, end) = first_kernel(&object);
        let addresses: String = (start..end).step_by(4).map(|address| format!("{address:#x}\n")).collect();
        let theirs = llvm("llvm-symbolizer")
            .args(["--output-style=JSON", "--functions=short", "--obj"])
            .arg(&object)
            .feed(&addresses)
            .text();
        let expected = frames(&json_lines(&theirs), "Symbol", ["FunctionName", "FileName", "Line", "Column"]);
        let ours = wavetap("addr2line --json").arg(&object).feed(&addresses).json();
        assert_eq!(frames(&ours, "frames", ["function", "file", "line", "column"]), expected, "{flags:?}");
        assert!(expected.iter().any(|frames| frames.len() == 3), "{flags:?}");
    }
}

fn frames(answers: &[Value], list: &str, [function, file, line, column]: [&str; 4]) -> Vec<Vec<Value>> {
    let frame = |it: &Value| match it[line].as_u64() {
        Some(1..) => json!([it[function], it[file], it[line], it[column]]),
        _ => json!([it[function]]),
    };
    answers.iter().map(|answer| answer[list].as_array().unwrap().iter().map(frame).collect()).collect()
}

#[test]
fn the_load_bias_is_subtracted() {
    let object = compile(&["-g"]).path();
    let address = format!("{:#x}", first_kernel(&object).0 + 0x7f00_0000_0000);
    let text = wavetap("addr2line --bias 0x7f0000000000").arg(&object).arg(&address).text();
    assert!(text.starts_with(&format!("{address}: first at ")) && text.ends_with("source.c:7\n"), "{text}");
    wavetap("addr2line --bias 0x7f0000000000").arg(&object).arg("0x10").fails(1, "below the bias");
}

#[test]
fn an_address_outside_every_range_has_no_line() {
    let object = compile(&["-g", "-ffunction-sections"]).path();
    let padding = format!("{:#x}", first_kernel(&object).1);
    let text = wavetap("addr2line").arg(&object).args([&padding, "ffffffffffffffff"]).text();
    assert_eq!(text, format!("{padding}: no function, no line\n0xffffffffffffffff: no function, no line\n"));
}

#[test]
fn without_debug_information_the_function_comes_from_the_symbol() {
    let object = compile(&[]).path();
    let (out, said) = wavetap("addr2line").arg(&object).arg(format!("{:x}", first_kernel(&object).0)).ends_with(0);
    assert!(out.ends_with(": first, no line\n") && said.contains("compile with -g"), "{out}{said}");
}

#[test]
fn an_ambiguous_or_malformed_address_is_refused() {
    wavetap("addr2line").arg(sample("bare-bundle.hipfb")).arg("0").fails(1, "choose one with --target");
    let unlinked = compile(&["-g", "-c", "-ffunction-sections"]).path();
    wavetap("addr2line").arg(unlinked).arg("0").fails(4, "several sections");
    wavetap("addr2line app xyz").fails(2, "not a hexadecimal address");
}
