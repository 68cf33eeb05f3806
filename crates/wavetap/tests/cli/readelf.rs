//! `wavetap readelf`, where GNU readelf cannot judge it. `cargo xtask conformance readelf` compares the rest.

use std::process::Command;

use wavetap_testkit::{Compile, Run, assert_same_lines, llvm, sample};

use crate::support::{Expect, Scratch, column, small_object, wavetap};

#[test]
fn long_flags_print_what_gnu_prints() {
    let object = sample("rdna-wave64.co");
    for flags in [
        "--program-headers --section-headers --wide",
        "--segments --sections",
        "--syms --relocs --dynamic",
        "--dyn-syms --wide",
        "--hex-dump=.rodata --string-dump=.comment -x 1 -p.strtab",
    ] {
        let expected = Command::new("readelf").args(flags.split(' ')).arg(&object).text();
        assert_same_lines(flags, &expected, &wavetap("readelf").args(flags.split(' ')).arg(&object).text());
    }
}

#[test]
fn symbols_can_be_demangled() {
    assert!(wavetap("readelf -sCW").arg(sample("rdna-wave64.co")).text().contains(" a::scratch(int*, int)\n"));
}

#[test]
fn the_header_names_the_abi_and_decodes_the_flags() {
    let scratch = Scratch::new();
    for (object, expected) in [
        (sample("pal.o"), ["AMD PAL", ", gfx1100"]),
        (sample("mesa3d.o"), ["AMD Mesa3D", ", gfx1030"]),
        (scratch.write("a", small_object("gfx950:xnack-")), ["AMD HSA", "0x64f, gfx950, xnack off, sramecc any"]),
        (scratch.write("b", small_object("gfx12-generic")), ["AMD HSA", "0x1000059, gfx12-generic, generic v1"]),
    ] {
        let header = wavetap("readelf -h").arg(object).text();
        assert!(expected.iter().all(|words| header.contains(&format!("{words}\n"))), "{header}");
    }
}

#[test]
fn the_metadata_is_decoded_in_the_layout_of_gnu() {
    let notes = wavetap("readelf -n").arg(sample("rdna-wave64.co")).text();
    let start = "NT_AMDGPU_METADATA (code object metadata)\n    {\n      \"amdhsa.kernels\": [\n        {\n";
    assert!(notes.contains(start) && notes.contains("\n          \".wavefront_size\": 64,\n"), "{notes}");
}

#[test]
fn old_notes_are_decoded() {
    let notes = wavetap("readelf -n").arg(sample("code-object-v2.hsaco")).text();
    for words in ["Major: 2, Minor: 1", "Vendor: AMD, Architecture: AMDGPU, Major: 9", "KernargSegmentSize:"] {
        assert!(notes.contains(words), "{notes}");
    }
}

#[test]
fn every_relocation_has_the_name_that_llvm_gives_it() {
    let names = "NONE ABS32_LO ABS32_HI ABS64 REL32 REL64 ABS32 GOTPCREL GOTPCREL32_LO GOTPCREL32_HI REL32_LO REL32_HI \
        RELATIVE64 REL16";
    let names: Vec<_> = names.split(' ').map(|name| format!("R_AMDGPU_{name}")).collect();
    let source: String = names.iter().map(|name| format!(".reloc ., {name}, outside\n.quad 0\n")).collect();
    let mut object =
        llvm("llvm-mc").args(["-triple=amdgcn--amdhsa", "-mcpu=gfx942", "-filetype=obj"]).feed(source).bytes();
    let scratch = Scratch::new();
    let listed = |object: &[u8]| -> Vec<String> {
        let table = wavetap("readelf -rW").arg(scratch.write("object", object)).text();
        table.split_whitespace().filter(|word| word.starts_with("R_AMDGPU_")).map(str::to_owned).collect()
    };
    assert_eq!(listed(&object), names);

    // The last relocation again, under the number that binutils has for REL16.
    let entry = [(8 * 13_u64).to_le_bytes(), (1 << 32 | 14_u64).to_le_bytes()].concat();
    let at = object.windows(entry.len()).position(|window| window == entry).unwrap();
    object[at + 8] = 16;
    assert_eq!(listed(&object), names);
}

#[test]
fn a_host_file_shows_the_gpu_objects_inside() {
    let host = sample("plain-and-compressed.so");
    let text = wavetap("readelf -h").arg(&host).text();
    let files: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("File: ")).collect();
    assert_eq!(files, column(&wavetap("ls --json").arg(&host).json(), "uri"));
    assert_eq!(text.matches("AMD GPU\n").count(), 8);
}

#[test]
fn an_object_without_sections_still_has_its_dynamic_table() {
    let scratch = Scratch::new();
    let linked = Compile::assembly("s_endpgm").gpu("gfx900").flags(["-Wl,-soname,libk.so"]).path();
    let object = scratch.path("stripped");
    llvm("llvm-objcopy").arg("--strip-sections").args([&linked, &object]).bytes();
    let expected = Command::new("readelf").arg("-d").arg(&object).text();
    assert!(expected.contains("[libk.so]"));
    assert_same_lines("the table", &expected, &wavetap("readelf -d").arg(&object).text());
    wavetap("readelf -s").arg(&object).fails(0, "has no section table");
}

#[test]
fn a_missing_section_or_a_non_elf_entry_gets_a_note() {
    let object = Compile::assembly("s_endpgm").gpu("gfx942").path();
    wavetap("readelf -x .absent").arg(&object).fails(0, "'.absent' was not dumped because it does not exist");
    wavetap("readelf -h").arg(sample("rdc-offload-binary.o")).fails(0, "is bitcode, not an ELF file");
    wavetap("readelf").arg(&object).fails(2, "required");
}
