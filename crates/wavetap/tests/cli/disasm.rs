//! What `disasm` adds to the instructions. `cargo xtask conformance disassembly` compares those on shipped code.

use std::fs;
use std::path::{Path, PathBuf};

use wavetap_testkit::{Compile, Run, llvm};

use crate::support::{Expect, Scratch, column, wavetap};

const CALLER: &str = "\
int table[64];
__attribute__((noinline)) static int twice(int x) { return 2 * x; }
__attribute__((amdgpu_kernel)) void sum(int *out, int n) {
  for (int i = 0; i < n; i++)
    *out += twice(table[i]);
}
";

fn caller(target: &str, flags: &[&str]) -> PathBuf {
    Compile::c(CALLER).gpu(target).flags(["-O2"]).flags(flags).path()
}

/// A kernel as people write it in assembly: its symbol has no size.
fn handwritten(target: &str, body: &str) -> PathBuf {
    let source = format!(
        ".text\n.globl k\n.type k,@function\n.p2align 8\nk:\n{body}\n.rodata\n.p2align 6\n.amdhsa_kernel k\n\
         .amdhsa_next_free_vgpr 8\n.amdhsa_next_free_sgpr 8\n.end_amdhsa_kernel\n"
    );
    Compile::assembly(source).gpu(target).path()
}

fn listing(arguments: &str, path: &Path) -> String {
    wavetap(&format!("disasm {arguments}")).arg(path).text()
}

#[track_caller]
fn line_with<'a>(listing: &'a str, part: &str) -> &'a str {
    listing.lines().find(|line| line.contains(part)).unwrap_or_else(|| panic!("no {part:?} in:\n{listing}"))
}

#[test]
fn json_has_the_address_bytes_and_text_of_llvm_objdump_in_each_kernels_wave_size() {
    for (target, lanes) in [("gfx803", 64), ("gfx90a", 64), ("gfx1030", 32), ("gfx1100", 64), ("gfx12-generic", 32)] {
        let path = Compile::c(CALLER).gpu(target).wave_size(lanes).flags(["-O0"]).path();
        let expected = llvm("llvm-objdump").arg("-d").arg(format!("--mattr=+wavefrontsize{lanes}")).arg(&path).text();
        let expected = expected.lines().filter_map(|line| line.strip_prefix('\t')?.split_once("// "));
        let expected = expected.map(|(text, comment)| {
            let (address, words) = comment.split(" <").next().unwrap().split_once(':').unwrap();
            let words = words.split_whitespace().map(|word| u32::from_str_radix(word, 16).unwrap().swap_bytes());
            let bytes: String = words.map(|word| format!("{word:08x}")).collect();
            (u64::from_str_radix(address, 16).unwrap(), bytes, text.trim_end().to_owned())
        });
        let rows = wavetap("disasm --json").arg(&path).json();
        let text = |row: &serde_json::Value, key| row[key].as_str().unwrap().to_owned();
        let actual = rows.iter().map(|row| (row["address"].as_u64().unwrap(), text(row, "bytes"), text(row, "text")));
        assert_eq!(actual.collect::<Vec<_>>(), expected.collect::<Vec<_>>(), "{target}");
    }
}

#[test]
fn calls_variables_and_branches_are_named() {
    for target in ["gfx906", "gfx1200"] {
        let text = listing("--kernel sum", &caller(target, &[]));
        assert!(line_with(&text, "s_swappc_b64").ends_with("<twice>"), "{text}");
        assert!(text.contains("table>"), "{text}");
        assert!(line_with(&text, "s_cbranch").contains("<.L") && text.contains("\n.L1:\n"), "{text}");
        assert!(text.contains("kernarg_segment_ptr=1") && !text.contains("<twice>:"), "{text}");
    }
}

#[test]
fn an_unlinked_object_shows_its_relocations() {
    let path = caller("gfx906", &["-c"]);
    let (text, expected) = (listing("", &path), llvm("llvm-readelf").arg("-r").arg(&path).text());
    let kind = line_with(&expected, "table").split_whitespace().nth(2).unwrap();
    assert!(text.contains(&format!("{kind} table+0x")), "{text}");
}

#[test]
fn source_lines_are_those_of_llvm_addr2line() {
    let path = caller("gfx90a", &["-g"]);
    let rows = wavetap("disasm -l --json --kernel sum").arg(&path).json();
    let addresses = rows.iter().map(|row| format!("{:#x}", row["address"].as_u64().unwrap()));
    let expected = llvm("llvm-addr2line").arg("-e").arg(&path).args(addresses).text();
    let expected = expected.lines().map(|place| place.split([':', ' ']).nth(1).unwrap().parse().unwrap_or(0));
    assert_eq!(
        rows.iter().map(|row| row["line"].as_u64().unwrap_or(0)).collect::<Vec<_>>(),
        expected.collect::<Vec<_>>()
    );

    assert!(listing("-l", &path).contains("source.c:5\n"));
    assert!(listing("-S", &path).contains("\n;     *out += twice(table[i]);\n"));
    wavetap("disasm -S").arg(caller("gfx90a", &[])).fails(0, "build it with -g");
}

#[test]
fn an_assembly_kernel_is_disassembled_past_its_labels_and_data() {
    // The second pair of words is `v_fma_f32` with a literal, which gfx9 cannot have.
    let body = "s_branch again\n.long 0xffffffff\nagain:\n.long 0xd1cb0000, 0xff\ns_cbranch_scc1 again\ns_endpgm";
    let rows = wavetap("disasm --json --kernel k").arg(handwritten("gfx900", body)).json();
    let texts = column(&rows, "text");
    assert_eq!(texts[..3], ["s_branch again", ".long 0xffffffff", ".long 0xd1cb0000"]);
    assert_eq!(texts.last(), Some(&"s_endpgm"));
}

const LOOP: &str = "\
s_mov_b32 s4, 9
again:
v_add_u32 v1, s4, v1
s_sub_u32 s4, s4, 1
s_cbranch_scc0 again
ds_write_b32 v0, v1
s_endpgm";

#[test]
fn registers_are_live_from_their_write_to_their_last_read() {
    let rows = wavetap("disasm --live --json").arg(handwritten("gfx900", LOOP)).json();
    let is_live = |name| rows.iter().map(|row| row["live"].as_array().unwrap().iter().any(|reg| reg == name)).collect();
    let [s4, scc, v0]: [Vec<bool>; 3] = ["s4", "scc", "v0"].map(is_live);
    assert_eq!(s4, [false, true, true, true, false, false]);
    assert_eq!(scc, [false, false, false, true, false, false]);
    assert_eq!(v0, [true, true, true, true, true, false]);
    assert!(line_with(&listing("--live", &handwritten("gfx900", LOOP)), "ds_write").ends_with("live: exec v[0:1]"));
}

#[test]
fn an_indexed_read_keeps_only_the_allocated_registers_live() {
    let source = "typedef int Ints __attribute__((ext_vector_type(16)));
        __attribute__((amdgpu_kernel)) void k(Ints *p, int n) {
            Ints v = *p;
            __asm__(\"\" : \"+v\"(v));
            p->x = v[n];
        }";
    let text = listing("--live", &Compile::c(source).gpu("gfx1100").flags(["-O2"]).path());
    let number = |start: &str| {
        line_with(&text, start).split_once(start).unwrap().1.split(' ').next().unwrap().parse::<u32>().unwrap()
    };
    assert!(
        text.contains("v_movrels") && number("live: at most ") <= number("allocated ") && !text.contains("AGPR"),
        "{text}"
    );
}

#[test]
fn the_peak_of_live_registers_is_marked_with_its_line() {
    let source = r#"__attribute__((amdgpu_kernel)) void k(void) {
        int a, b, c;
        __asm__ volatile("v_mov_b32 %0, 1" : "=v"(a));
        __asm__ volatile("v_mov_b32 %0, 2" : "=v"(b));
        __asm__ volatile("v_mov_b32 %0, 3" : "=v"(c));
        __asm__ volatile("ds_write2_b32 %0, %1, %2" :: "v"(a), "v"(b), "v"(c));
    }"#;
    let path = Compile::c(source).gpu("gfx900").flags(["-O2", "-g"]).path();
    let rows = wavetap("disasm --live --json").arg(&path).json();
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row["live_vgprs"].as_u64().unwrap())), [0, 1, 2, 3, 0]);
    let peaks = Vec::from_iter(rows.iter().filter(|row| row["peak"] == true));
    assert!(peaks.len() == 1 && peaks[0]["line"] == 6, "{peaks:?}");
    let text = listing("--live", &path);
    assert!(line_with(&text, "; peak: 3 VGPRs live").ends_with("source.c:6)"), "{text}");
    assert!(line_with(&text, "; kernel:").contains("allocated 4 VGPRs"), "{text}");
}

#[test]
fn the_graph_has_the_blocks_and_the_loop() {
    let scratch = Scratch::new();
    let draw = |name| {
        scratch.wavetap("disasm --cfg").arg(name).arg(handwritten("gfx900", LOOP)).ends_with(0);
        fs::read_to_string(scratch.path(name)).unwrap()
    };
    let dot = draw("k.dot");
    let edges: Vec<&str> = dot.lines().filter(|line| line.contains("->")).map(|line| &line[2..10]).collect();
    assert_eq!(edges, ["b0 -> b1", "b1 -> b2", "b1 -> b1"]);
    let svg = draw("k.svg");
    assert_eq!((svg.matches("<path").count(), svg.matches("rx=").count()), (3, 3));
}

#[test]
fn coloured_output_has_the_same_text_as_plain() {
    let path = caller("gfx90a", &["-g"]);
    let (plain, coloured) = (listing("-S --live", &path), listing("-S --live --color always", &path));
    assert_ne!(plain, coloured);
    assert_eq!(plain, anstream::adapter::strip_str(&coloured).to_string());
}

#[test]
fn a_target_that_cannot_be_decoded_is_refused() {
    wavetap("disasm").arg(caller("gfx700", &[])).fails(4, "gfx700 code cannot be decoded");
}
