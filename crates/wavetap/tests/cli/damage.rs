//! Damaged files, limits and names with control characters.

use wavetap_testkit::{Compile, Run, bundle, compressed_bundle, llvm};

use crate::support::{Expect, Scratch, column, host_with, json_lines, read_sample, replaced, small_object, wavetap};

#[test]
fn a_file_without_gpu_code_gets_one_message() {
    let scratch = Scratch::new();
    scratch.write("empty", "");
    scratch.write("host", std::fs::read(host_with(".rodata", b"data")).unwrap());
    for command in ["ls", "kernels", "readelf -h", "extract -o out", "addr2line"] {
        for (file, message) in [("empty", "no AMD GPU code"), ("host", "no AMD GPU code"), ("absent", "No such file")] {
            let said = scratch.wavetap(command).arg(file).fails(1, message);
            assert!(said.lines().count() == 1 && said.contains(file), "{said}");
        }
    }
}

#[test]
fn a_damaged_object_is_reported_and_the_others_are_listed() {
    let (good, mut bad) = (small_object("gfx942"), small_object("gfx900"));
    bad[0x28..0x30].copy_from_slice(&0x7_0000_u64.to_le_bytes());
    let scratch = Scratch::new();
    scratch.write("app", bundle(&[("gfx900", &bad), ("gfx942", &good)]));
    for command in ["ls --json app", "kernels --json app"] {
        let (out, said) = scratch.wavetap(command).ends_with(1);
        assert_eq!(column(&json_lines(&out), "target"), ["gfx942"]);
        assert!(["app#offset=", "the section table", "at offset 0x70000"].iter().all(|it| said.contains(it)), "{said}");
    }
    assert_eq!(scratch.wavetap("extract app -o out").ends_with(1).0, "out/app-1-gfx942.co\n");
}

#[test]
fn damage_to_a_bundle_hides_none_after_it() {
    let code = small_object("gfx942");
    let (plain, compressed) = (bundle(&[("gfx942", &code)]), compressed_bundle(&[("gfx942", &code)], 3));
    let changed = |bytes: &[u8], at: usize| [&bytes[..at], &[!bytes[at]], &bytes[at + 1..]].concat();
    for (damaged, cause) in [
        (changed(&compressed, 0), "its magic is missing"),
        (changed(&compressed, 24), "does not match its checksum"),
        (changed(&compressed, 32), "damaged compressed data"),
        (changed(&compressed, 12), "cut short"),
        (changed(&plain, 50), "claims an ID of"),
    ] {
        let last = bundle(&[("gfx1100", &small_object("gfx1100"))]);
        let (out, said) = wavetap("ls --json").arg(host_with(".hip_fatbin", &[damaged, last].concat())).ends_with(1);
        assert!(said.contains(cause) && column(&json_lines(&out), "target").contains(&"gfx1100"), "{out}{said}");
    }
}

#[test]
fn a_truncated_file_is_reported_as_cut_short() {
    let scratch = Scratch::new();
    for name in
        ["two-bundles.so", "bare-bundle.hipfb", "bare-compressed-v3.hipfb", "rdna-wave64.co", "static-library.a"]
    {
        let whole = read_sample(name);
        wavetap("kernels").arg(scratch.write(name, &whole[..whole.len() * 3 / 4])).fails(1, "cut short");
    }
}

#[test]
fn a_truncated_bundle_reports_only_the_entries_that_lost_bytes() {
    let scratch = Scratch::new();
    scratch.write("app", &read_sample("bare-bundle.hipfb")[..4000]);
    let said = scratch.wavetap("ls app").fails(1, "app#offset=0&size=4000: entry hip");
    assert!(said.lines().count() == 2 && !said.contains("entry host"), "{said}");
}

#[test]
fn a_decompressed_size_beyond_the_limit_is_refused_from_the_header() {
    let (scratch, mut compressed) = (Scratch::new(), read_sample("bare-compressed-v3.hipfb"));
    for size in [1_u64 << 30, 1 << 40, u64::MAX] {
        compressed[16..24].copy_from_slice(&size.to_le_bytes());
        wavetap("ls").arg(scratch.write("app", &compressed)).fails(1, "beyond the limit");
    }
}

#[test]
fn nesting_beyond_the_limit_is_refused() {
    let scratch = Scratch::new();
    scratch.write("0.a", small_object("gfx942"));
    for level in 1..=9 {
        let names = [level, level - 1].map(|level| format!("{level}.a"));
        llvm("llvm-ar").current_dir(scratch.root()).arg("qcS").args(names).bytes();
    }
    assert_eq!(scratch.wavetap("ls --json 8.a").json().len(), 1);
    scratch.wavetap("ls 9.a").fails(1, "nest beyond the limit of 8");
}

#[test]
fn a_chip_newer_than_wavetap_is_still_listed_and_extracted() {
    let (scratch, mut code) = (Scratch::new(), small_object("gfx1201"));
    code[0x30] = 0xf0;
    scratch.write(
        "app",
        replaced(
            &bundle(&[("gfx1201", &code)]),
            b"hipv4-amdgcn-amd-amdhsa--gfx1201",
            b"hipv4-amdgcn-amd-amdhsa--gfx1999",
        ),
    );
    assert_eq!(column(&scratch.wavetap("ls --json app").json(), "target"), ["gfx1999"]);
    assert_eq!(scratch.wavetap("extract app -o - --target gfx1999").bytes(), code);
    scratch.wavetap("kernels app").fails(4, "e_flags names the GPU 0xf0");
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let source = "__attribute__((amdgpu_kernel)) void kernelNAMED(int *out) { *out = 1; }";
    let code = Compile::c(source).gpu("gfx942").flags(["-g"]).bytes();
    let scratch = Scratch::new();
    scratch.write("in/\x1b[2J", replaced(&code, b"NAMED", b"\x1b[2J\n"));
    scratch.write("in/cut\x1b[2J", &code[..100]);
    for command in ["ls in", "ls --needs gfx900 in", "kernels in", "readelf -aW -p .debug_str in", "extract in -o out"]
    {
        let (out, said) = scratch.wavetap(command).ends_with(1);
        assert!(!out.is_empty() && !(out.clone() + &said).contains('\x1b'), "{command}: {out:?} {said:?}");
    }
    assert!(scratch.wavetap("kernels in").ends_with(1).0.contains("kernel\\u{1b}[2J\\n"));
}
