//! Every kind of container, through `ls`, `kernels` and `extract`.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use wavetap_isa::Chip;
use wavetap_testkit::{Compile, Run, Sample, bundle, compressed_bundle, llvm, sample};

use crate::support::{Expect, Scratch, column, host_with, read_sample, small_object, wavetap};

#[test]
fn each_sample_has_the_objects_kernels_and_targets_in_expected_tsv() {
    for Sample { path, objects, other_entries, kernels, targets } in Sample::all() {
        let (code, others): (Vec<_>, Vec<_>) =
            wavetap("ls --json").arg(&path).json().into_iter().partition(|row| row["kind"] == "elf");
        let found = wavetap("kernels --json").arg(&path).json().len();
        assert_eq!((code.len(), others.len(), found), (objects, other_entries, kernels), "{path:?}");
        assert_eq!(Vec::from_iter(BTreeSet::from_iter(column(&code, "target"))), targets, "{path:?}");
    }
}

#[test]
fn bitcode_and_spirv_are_told_apart() {
    let kinds = |name| wavetap("ls --json").arg(sample(name)).json();
    assert_eq!(column(&kinds("rdc-offload-binary.o"), "kind"), ["bitcode"; 2]);
    assert_eq!(column(&kinds("rdc-section-per-target.o"), "kind"), ["bitcode"; 2]);
    assert_eq!(column(&kinds("offload-binary-v2.bin"), "target"), ["gfx90a:xnack+", "gfx1100"]);
    assert_eq!(BTreeSet::from_iter(column(&kinds("with-spirv.o"), "kind")), ["elf", "spirv"].into());
}

#[test]
fn every_header_version_can_share_a_section_with_plain_bundles() {
    let code = small_object("gfx942");
    let entries = [("gfx942", &code[..])];
    let (plain, v1) = (bundle(&entries), read_sample("bare-compressed-v1-zlib.hipfb"));
    let (v2, v3) = (compressed_bundle(&entries, 2), compressed_bundle(&entries, 3));
    assert_eq!([v1[4], v2[4], v3[4]], [1, 2, 3]);
    for padding in [0, 1, 4096] {
        let section = [&v1, &plain, &v2, &v1, &v3, &plain].map(|it| [&it[..], &vec![0; padding]].concat()).concat();
        let rows = wavetap("ls --json").arg(host_with(".hip_fatbin", &section)).json();
        let numbers: Vec<_> = rows.iter().map(|row| row["bundle"].as_u64().unwrap()).collect();
        assert_eq!(numbers, [1, 1, 2, 3, 4, 4, 5, 6]);
    }
}

/// No packaged bundler writes these pairs, so the payloads change headers.
#[test]
fn zlib_and_zstd_open_under_every_header_version() {
    let (zlib, zstd) = (read_sample("bare-compressed-v1-zlib.hipfb"), read_sample("bare-compressed-v3.hipfb"));
    let zstd_v1 = [b"CCOB\x01\0\x01\0", &zstd[16..20], &zstd[24..]].concat();
    let zlib_v2 = [&b"CCOB\x02\0\0\0"[..], &(zlib.len() as u32 + 4).to_le_bytes(), &zlib[8..]].concat();
    let total = (zlib.len() as u64 + 12).to_le_bytes();
    let zlib_v3 = [&b"CCOB\x03\0\0\0"[..], &total, &zlib[8..12], &[0; 4], &zlib[12..]].concat();
    let host = host_with(".hip_fatbin", &[zstd_v1, zlib_v2, zlib_v3].concat());
    assert_eq!(wavetap("kernels --json").arg(host).json().len(), 18);
}

#[test]
fn a_bundle_magic_inside_device_data_is_ignored() {
    let source = "__attribute__((used)) const char data[] = {\n#embed \"inner\"\n};";
    let code = Compile::c(source).with_file("inner", read_sample("bare-compressed-v3.hipfb")).gpu("gfx942").bytes();
    let rows = wavetap("ls --json").arg(host_with(".hip_fatbin", &bundle(&[("gfx942", &code)]))).json();
    assert_eq!(column(&rows, "target"), ["gfx942"]);
}

#[test]
fn bare_images_and_bundles_are_found_in_host_data() {
    let (first, second) = (small_object("gfx900"), small_object("gfx1201"));
    let decoys = b"CCOB \x7fELF __CLANG_OFFLOAD_BUNDLE__ and so on";
    let data = [&decoys[..], &first, b"x", &second, &bundle(&[("gfx942", &small_object("gfx942"))]), decoys].concat();
    let host = host_with(".rodata", &data);
    assert_eq!(column(&wavetap("ls --json").arg(&host).json(), "target"), ["gfx942", "gfx900", "gfx1201"]);
    assert_eq!(wavetap("extract -o - --target gfx1201").arg(&host).bytes(), second);
}

#[test]
fn a_linked_windows_library_opens() {
    let scratch = Scratch::new();
    let arguments = ["/dll", "/noentry", "/nodefaultlib", "/force:unresolved", "/out:app.dll"];
    llvm("lld-link").current_dir(scratch.root()).args(arguments).arg(sample("windows.obj")).bytes();
    assert!(fs::read(scratch.path("app.dll")).unwrap().starts_with(b"MZ"));
    let extract = "extract -o - --target gfx1100";
    assert_eq!(scratch.wavetap(extract).arg("app.dll").bytes(), wavetap(extract).arg(sample("windows.obj")).bytes());
}

#[test]
fn archives_of_each_format_name_their_members() {
    let (scratch, member) = (Scratch::new(), "a member with a long name.o");
    scratch.write(member, read_sample("several-metadata-notes.o"));
    for (index, format) in ["--format=gnu", "--format=bsd", "--format=coff", "--thin"].into_iter().enumerate() {
        llvm("llvm-ar").current_dir(scratch.root()).args([format, "rc", &format!("{index}.a"), member]).bytes();
        assert_eq!(column(&scratch.wavetap(&format!("ls --json {index}.a")).json(), "member"), [member; 2], "{format}");
    }
}

#[test]
fn a_file_is_recognised_by_its_content_and_not_its_name() {
    let scratch = Scratch::new();
    scratch.write("kernel.hsaco", read_sample("bare-compressed-v3.hipfb"));
    assert_eq!(scratch.wavetap("kernels --json kernel.hsaco").json().len(), 6);
}

#[test]
fn a_pipe_is_read_to_its_end() {
    let script = format!("cat \"$0\" | {} ls --json /dev/stdin", crate::support::BINARY);
    assert_eq!(Command::new("sh").args(["-c", &script]).arg(sample("two-bundles.so")).json().len(), 4);
}

#[test]
fn a_directory_lists_each_file_once_and_skips_those_without_gpu_code() {
    let scratch = Scratch::new();
    scratch.write("lib/libapp.so.1", read_sample("two-bundles.so"));
    scratch.write("lib/deep/er/kernel", read_sample("rdna-wave64.co"));
    scratch.write("README", "no code here");
    scratch.write("empty", "");
    symlink("libapp.so.1", scratch.path("lib/libapp.so")).unwrap();
    symlink("..", scratch.path("lib/loop")).unwrap();
    symlink("nowhere", scratch.path("dangling")).unwrap();
    assert_eq!(scratch.wavetap("ls --json .").json().len(), 5);
}

#[test]
fn every_elf_machine_number_has_the_chip_name_that_llvm_gives_it() {
    let scratch = Scratch::new();
    let mut names = BTreeSet::new();
    for (llc, triple) in [("llc-22", "r600--"), ("llc-22", "amdgcn--amdhsa"), ("llc-19", "amdgcn--amdhsa")] {
        let llc = || {
            let mut llc = Command::new(llc);
            llc.arg(format!("-mtriple={triple}")).feed("");
            llc
        };
        let help = String::from_utf8(llc().arg("-mcpu=help").outcome().stderr).unwrap();
        let offered = help.lines().filter(|line| line.contains("- Select the ")).flat_map(|it| it.split(' ').nth(2));
        // The rest are marketing names for the same chips.
        let is_own_name = |name: &&str| name.starts_with("gfx") || triple == "r600--";
        for name in offered.filter(is_own_name).filter(|name| names.insert(name.to_string())) {
            let flags = [&format!("-mcpu={name}"), "-filetype=obj", "--amdhsa-code-object-version=6"];
            scratch.write(name, llc().args(flags).bytes());
        }
    }
    let rows = scratch.wavetap("ls --json .").json();
    assert_eq!(column(&rows, "target"), Vec::from_iter(&names));
    assert_eq!(names.len() + NEWER_THAN_LLVM_22.len(), Chip::all().len());
}

/// From `EF_AMDGPU_MACH` in LLVM's main branch.
const NEWER_THAN_LLVM_22: [(&str, u8); 8] = [
    ("gfx1154", 0x57),
    ("gfx1170", 0x5d),
    ("gfx1171", 0x5e),
    ("gfx1172", 0x5c),
    ("gfx1310", 0x50),
    ("gfx11-7-generic", 0x62),
    ("gfx12-5-generic", 0x5b),
    ("gfx13-generic", 0x63),
];

#[test]
fn targets_newer_than_llvm_22_are_known_by_name() {
    let scratch = Scratch::new();
    for (name, machine) in NEWER_THAN_LLVM_22 {
        let mut code = small_object("gfx11-generic");
        code[0x30] = machine;
        scratch.write(name, code);
        assert_eq!(column(&scratch.wavetap("kernels --json").arg(name).json(), "target"), [name]);
    }
    for (gpu, file, status) in [
        ("gfx1154", "gfx1154", 0),
        ("gfx1171", "gfx11-7-generic", 0),
        ("gfx1251", "gfx12-5-generic", 0),
        ("gfx1310", "gfx13-generic", 0),
        ("gfx1100", "gfx11-7-generic", 3),
    ] {
        scratch.wavetap("ls --needs").args([gpu, file]).ends_with(status);
    }
}

#[test]
fn a_triple_can_carry_the_chips_version() {
    let (scratch, code) = (Scratch::new(), small_object("gfx908:xnack+"));
    for id in ["hipv4-amdgpu9.08-amd-amdhsa--gfx908:xnack+", "hipv4-amdgpu9.08-amd-amdhsa"] {
        let numbers = [1, 4096, code.len(), id.len()].map(|number| (number as u64).to_le_bytes());
        let mut header = [b"__CLANG_OFFLOAD_BUNDLE__", numbers.as_flattened(), id.as_bytes()].concat();
        header.resize(4096, 0);
        scratch.write("app", [header, code.clone()].concat());
        assert!(column(&scratch.wavetap("ls --json app").json(), "target")[0].starts_with("gfx908"));
        scratch.wavetap("ls --needs gfx908:xnack+ app").ends_with(0);
        scratch.wavetap("ls --needs gfx90a:xnack+ app").ends_with(3);
    }
}

#[test]
fn versions_and_features_come_from_the_header() {
    let kernel = Compile::c("__attribute__((amdgpu_kernel)) void k(void) {}");
    for (version, target) in [(4, "gfx906:sramecc-:xnack+"), (5, "gfx942:sramecc+"), (6, "gfx10-1-generic:xnack-")] {
        let object = kernel.clone().gpu(target).flags([format!("-mcode-object-version={version}")]).path();
        let row = &wavetap("ls --json").arg(object).json()[0];
        assert_eq!((&row["version"], &row["target"]), (&version.into(), &target.into()));
    }
    for (name, version) in [("code-object-v2.hsaco", 2), ("code-object-v3.hsaco", 3)] {
        assert_eq!(wavetap("ls --json").arg(sample(name)).json()[0]["version"], version);
    }
}
