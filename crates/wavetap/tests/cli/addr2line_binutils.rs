//! `addr2line` with the options of binutils, and with the addresses of `--sites`.

use std::fs;

use serde_json::Value;
use wavetap_testkit::{Compile, Run, assert_same_lines, llvm};

use crate::support::{Expect, Scratch, json_lines};

const HEADER: &str = "namespace hip { __attribute__((device)) inline void store(volatile int *p) { *p = 1; } }\n";
const SOURCE: &str = "\
#include \"store.h\"
__attribute__((device)) inline void own(volatile int *p) {
    hip::store(p);
}
__attribute__((global)) void kernel(int *p) {
    own(p);
}
";

/// A directory with the object `k`, whose debug information says that `store.h` lies in `header_directory`.
fn prepare(header_directory: &str) -> Scratch {
    let header = format!("#line 1 \"{header_directory}/store.h\"\n{HEADER}");
    let scratch = Scratch::new();
    scratch.write("k", Compile::hip(SOURCE).with_file("store.h", header).gpu("gfx90a").flags(["-O2", "-g"]).bytes());
    scratch.write("probe", Compile::c("void nothing(void) {}").gpu("gfx90a").flags(["-O2"]).bytes());
    scratch
}

fn site_of_the_store(scratch: &Scratch) -> Value {
    let probe = "--probe probe:nothing --at mnemonic:*_store_* --sites sites";
    scratch.wavetap(&format!("instrument k -o out {probe}")).ends_with(0);
    json_lines(&fs::read_to_string(scratch.path("sites")).unwrap()).remove(0)
}

#[test]
fn the_options_of_binutils_give_what_llvm_addr2line_prints() {
    let scratch = prepare("/src");
    let rows = scratch.wavetap("disasm -l --json k").json();
    let with_lines = rows.iter().filter(|row| row["line"].is_u64());
    let mut addresses: Vec<_> = with_lines.map(|row| format!("{:#x}", row["address"].as_u64().unwrap())).collect();
    addresses.push("0x10".into());
    for options in
        ["-e k", "-f -e k", "-i -e k", "-f -i -C -e k", "-Cfie k", "-sfi --exe=k", "--functions --inlines -ek"]
    {
        let mut judge = llvm("llvm-addr2line");
        let expected = judge.current_dir(scratch.root()).args(options.split(' ')).args(&addresses).text();
        let ours = || scratch.wavetap(&format!("addr2line {options}"));
        assert_same_lines(options, &expected, &ours().args(&addresses).text());
        assert_same_lines(options, &expected, &ours().feed(addresses.join("\n")).text());
    }
}

#[test]
fn addresses_and_pretty_printing_are_laid_out_as_by_binutils() {
    let scratch = prepare("/src");
    let address = site_of_the_store(&scratch)["address_hex"].take();
    for options in ["-afi", "-pfiC", "-apis"] {
        let arguments = [options, "-e", "k", address.as_str().unwrap(), "0x10"];
        let expected = std::process::Command::new("addr2line").current_dir(scratch.root()).args(arguments).text();
        assert_same_lines(options, &expected, &scratch.wavetap("addr2line").args(arguments).text());
    }
}

#[test]
fn a_site_is_at_the_innermost_line_outside_the_toolchains_headers() {
    for (directory, file, line) in [
        ("/opt/rocm/include/hip/amd_detail", "source.hip", 3),
        ("/usr/lib/llvm-22/lib/clang/22/include", "source.hip", 3),
        ("/home/me/include", "store.h", 1),
    ] {
        let site = site_of_the_store(&prepare(directory));
        assert!(site["file"].as_str().unwrap().ends_with(file) && site["line"] == line, "{site}");
    }
}

#[test]
fn both_addresses_of_a_probe_site_are_accepted_as_printed() {
    let scratch = prepare("/src");
    let site = site_of_the_store(&scratch);
    for address in [site["address"].to_string(), site["address_hex"].as_str().unwrap().to_owned()] {
        let answer = scratch.wavetap("addr2line --json k").arg(address).json().remove(0);
        assert_eq!([&answer["address"], &answer["frames"][0]["line"]], [&site["address"], &site["line"]]);
    }
}

#[test]
fn digits_that_are_an_address_in_both_bases_are_hex_and_get_a_note() {
    let source = r#"__attribute__((amdgpu_kernel)) void k(void) { __asm__ volatile(".fill 8192, 4, 0xbf800000"); }"#;
    let scratch = Scratch::new();
    scratch.write("k", Compile::c(source).gpu("gfx90a").flags(["-O2", "-g"]).bytes());
    let (text, said) = scratch.wavetap("addr2line k 8000").ends_with(0);
    assert!(text.starts_with("0x8000: k at ") && said.contains("give 0x1f40"), "{text}{said}");
}
