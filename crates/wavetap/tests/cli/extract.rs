//! `wavetap extract`, and the replacements for ROCm's roc-obj scripts.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::process::Command;

use wavetap_testkit::{Run, llvm, sample, unbundle};

use crate::support::{Expect, Scratch, read_sample, replaced, small_object, wavetap};

/// The contents of the files that `command` says it wrote, sorted.
fn written(scratch: &Scratch, command: &mut Command) -> Vec<Vec<u8>> {
    let mut files: Vec<_> = command.text().lines().map(|path| fs::read(scratch.path(path)).unwrap()).collect();
    files.sort();
    files
}

#[test]
fn extracted_bytes_equal_those_of_clang_offload_bundler() {
    for name in
        ["bare-bundle.hipfb", "bare-compressed-v1-zlib.hipfb", "bare-compressed-v3.hipfb", "rdc-section-per-target.o"]
    {
        let scratch = Scratch::new();
        let mut expected: Vec<_> = unbundle(&read_sample(name)).into_iter().map(|entry| entry.1).collect();
        expected.sort();
        assert!(
            expected.len() == 2 && written(&scratch, scratch.wavetap("extract -o out").arg(sample(name))) == expected
        );
    }
}

#[test]
fn bitcode_and_spirv_are_extracted_unchanged() {
    let scratch = Scratch::new();
    let paths = scratch.wavetap("extract -o . --target gfx1100").arg(sample("rdc-offload-binary.o")).text();
    assert_eq!(paths, "./rdc-offload-binary.o-1-gfx1100.bc\n");
    let module = llvm("llvm-dis").arg(scratch.path(paths.trim())).args(["-o", "-"]).text();
    assert!(module.contains("\"target-cpu\"=\"gfx1100\""));

    let paths = scratch.wavetap("extract -o . --target amdgcnspirv").arg(sample("with-spirv.o")).text();
    assert_eq!(paths, "./with-spirv.o-1-amdgcnspirv.spv\n");
    assert!(fs::read(scratch.path(paths.trim())).unwrap().starts_with(&0x0723_0203_u32.to_le_bytes()));
}

#[test]
fn entries_of_one_name_do_not_overwrite_each_other() {
    let scratch = Scratch::new();
    let mut objects = ["a", "b", "c"].map(|end| [small_object("gfx942"), end.into()].concat());
    for (directory, object) in ["one", "two", "three"].into_iter().zip(&objects) {
        scratch.write(format!("in/{directory}/kernel.co"), object);
    }
    objects.sort();
    assert!(written(&scratch, &mut scratch.wavetap("extract in -o out")) == objects);
}

#[test]
fn nothing_is_written_outside_the_folder() {
    let scratch = Scratch::new();
    scratch.write("app", replaced(&read_sample("with-spirv.o"), b"amdgcnspirv", b"/../../../x"));
    let kept = scratch.write("kept", "as it was");
    fs::create_dir(scratch.path("out")).unwrap();
    symlink(&kept, scratch.path("out/app-1-gfx1100.co")).unwrap();
    let paths = scratch.wavetap("extract app -o out").text();
    assert_eq!(paths.lines().filter(|path| path.strip_prefix("out/").is_some_and(|it| !it.contains('/'))).count(), 2);
    assert_eq!(fs::read_to_string(kept).unwrap(), "as it was");
}

#[test]
fn standard_output_takes_only_one_object() {
    let said = wavetap("extract -o -").arg(sample("bare-bundle.hipfb")).fails(1, "2 code objects match");
    assert!(said.contains("gfx1100") && said.contains("gfx90a:xnack+"), "{said}");
}

#[test]
fn a_failed_extraction_creates_no_folder() {
    let scratch = Scratch::new();
    scratch.wavetap("extract -o out --target gfx900").arg(sample("two-bundles.so")).fails(1, "no code for gfx900");
    assert!(!scratch.path("out").exists());
}

fn roc_obj_command(scratch: &Scratch, name: &str, arguments: &str) -> Command {
    let mut command = scratch.wavetap(arguments);
    command.arg0(format!("/usr/local/bin/{name}"));
    command
}

#[test]
fn roc_obj_extract_opens_the_uris_that_roc_obj_ls_prints_for_compressed_bundles() {
    let scratch = Scratch::new();
    scratch.write("app", read_sample("plain-and-compressed.so"));
    let listing = roc_obj_command(&scratch, "roc-obj-ls", "app").text();
    let rows: Vec<Vec<&str>> = listing.lines().map(|line| line.split_whitespace().collect()).collect();
    let hosts = rows.iter().filter(|row| row[1].starts_with("host-") && row[2].ends_with("size=0"));
    assert_eq!((rows.len(), hosts.count()), (12, 4), "{listing}");

    fs::create_dir(scratch.path("old")).unwrap();
    let uris: String = rows.iter().map(|row| format!("{}\n", row[2])).collect();
    roc_obj_command(&scratch, "roc-obj-extract", "-o old").feed(uris).bytes();
    let read = |file: std::io::Result<fs::DirEntry>| fs::read(file.unwrap().path()).unwrap();
    let mut files: Vec<_> = scratch.path("old").read_dir().unwrap().map(read).collect();
    files.sort();
    assert!(files.len() == 8 && files == written(&scratch, &mut scratch.wavetap("extract app -o new")));
}

#[test]
fn roc_obj_extract_accepts_hex_numbers() {
    let (scratch, code) = (Scratch::new(), small_object("gfx942"));
    scratch.write("app", [&[0; 16][..], &code].concat());
    roc_obj_command(&scratch, "roc-obj-extract", &format!("file://app#offset=0x10&size={:#x}", code.len())).bytes();
    assert_eq!(fs::read(scratch.path(format!("app-offset0x10-size{:#x}.co", code.len()))).unwrap(), code);
}

#[test]
fn the_roc_obj_commands_fail_when_there_is_nothing_to_list_or_extract() {
    let scratch = Scratch::new();
    scratch.write("text", "no code here");
    roc_obj_command(&scratch, "roc-obj-ls", "text").fails(1, "no AMD GPU code found");
    roc_obj_command(&scratch, "roc-obj-extract", "").fails(1, "no URI was given");
    roc_obj_command(&scratch, "roc-obj-extract", "-o missing file://text").fails(1, "missing does not exist");
}
