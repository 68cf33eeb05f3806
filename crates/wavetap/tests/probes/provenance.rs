//! The way back from rewritten code to the original. The judges are llvm-objdump, and the launch without rewriting.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::json;
use wavetap_object::{CodeObject, Provenance};
use wavetap_testkit::{Run, clobbering_probe, llvm};

use crate::assembly::Handwritten;
use crate::support::{Expect, Scratch, json_lines};
use crate::{GPUS, Gpu, compile};

const CALLS: &str = "__attribute__((noinline)) void store(int *to, int value) {
        to[value] = value;
    }
    KERNEL void k(int *out, int n) {
        for (int i = 0; i < n; i++) out[i] += ID;
        store(out, ID * 100000);
        out[0] = 1;
    }";

/// The text of each instruction in a section, without the distance of a branch.
fn listing(file: &Path, section: &str) -> BTreeMap<u64, String> {
    let listing = llvm("llvm-objdump").args(["-d", "-j", section]).arg(file).text();
    let rows = listing.lines().filter_map(|line| line.split_once("// ")).map(|(text, comment)| {
        let words = text.split_whitespace().take(if text.contains("branch") { 1 } else { usize::MAX });
        (u64::from_str_radix(&comment[..12], 16).unwrap(), words.collect::<Vec<_>>().join(" "))
    });
    rows.collect()
}

/// Puts a probe before each instruction of a kernel that has no call and no padding.
fn assert_each_has_one_copy(kernel: &Path, (target, lanes): Gpu) {
    let (scratch, probe) = (Scratch::new(), clobbering_probe(target, lanes).path());
    let mut instrument = scratch.wavetap("instrument -o out --probe");
    instrument.arg(format!("{}:clobber", probe.display())).args(["--at", "instruction"]).arg(kernel).text();
    let bytes = fs::read(scratch.path("out")).unwrap();
    let (object, originals) = (CodeObject::parse(&bytes).unwrap(), listing(kernel, ".text"));
    let (mut copies, mut inserted_at) = (Vec::new(), None);
    for (address, text) in listing(&scratch.path("out"), ".text.wavetap") {
        match object.provenance(address).unwrap() {
            Some(Provenance::Copied(original)) => {
                assert_eq!(inserted_at.take(), Some(original), "{address:#x} on {target}");
                copies.push((original, text));
            }
            Some(Provenance::Inserted(original)) => assert_eq!(*inserted_at.get_or_insert(original), original),
            None => assert!(["s_nop 0", "s_code_end"].contains(&&*text), "{text} at {address:#x} is no padding"),
        }
    }
    assert!(originals.keys().all(|&address| object.provenance(address).unwrap().is_none()));
    assert!(copies.iter().cloned().eq(originals), "{target}: {copies:x?}");
}

#[test]
fn every_instruction_leads_back_across_prologue_and_islands() {
    for (gpu, length) in [(GPUS[2], 1500), (GPUS[7], 10)] {
        let body = format!(
            "v_mov_b32 v1, 1\ns_cbranch_execz over\n.rept {length}\nv_mad_u32_u24 v1, v1, 3, v0\n.endr\nover: FINISH"
        );
        assert_each_has_one_copy(&Handwritten::new(gpu).assemble(&body), gpu);
    }
}

#[test]
fn a_fault_names_the_addresses_and_lines_of_the_plain_launch() {
    for (gpu, lines) in [(GPUS[2], "-g"), (GPUS[7], "-g"), (GPUS[9], "-g0")] {
        let (scratch, kernel) = (Scratch::new(), compile(CALLS, gpu, &[lines]));
        let said = |options: &str| {
            let mut launch = scratch.wavetap(&format!("launch --grid 1 --block 2 --findings found {options}"));
            let text = launch.arg(&kernel).args(["out:result:16", "i32:2"]).ends_with(3).1;
            (text, json_lines(&fs::read_to_string(scratch.path("found")).unwrap()).remove(0))
        };
        let ((plain_text, plain), (profiled_text, profiled)) = (said(""), said("--tool profile --tool memtrace"));
        assert_eq!(plain_text.contains("source.c:2 in store"), lines == "-g", "{plain_text}");
        assert!(profiled_text.contains(&format!(", originally {:#x}: ", plain["address"].as_u64().unwrap())));
        assert_eq!(profiled["original"], json!({ "address": plain["address"], "inserted": false }));
        assert_eq!(plain["frames"].as_array().unwrap().len(), 2);
        for index in 0..2 {
            let (plain, profiled) = (&plain["frames"][index], &profiled["frames"][index]);
            assert_eq!(profiled["original"]["address"], plain["address"]);
            ["function", "file", "line"].into_iter().for_each(|key| assert_eq!(profiled[key], plain[key], "{key}"));
        }
    }
}

#[test]
fn a_fault_in_a_probe_names_the_instruction_that_it_was_called_at() {
    let (scratch, kernel) = (Scratch::new(), compile(CALLS, GPUS[2], &["-g"]));
    let probe = compile("void stray(void) { *(volatile int *)0x1000 = 1; }", GPUS[2], &[]);
    let store = listing(&kernel, ".text").into_iter().find(|row| row.1.starts_with("flat_store")).unwrap().0;
    let mut launch = scratch.wavetap("launch --grid 1 --block 1 --probe");
    launch.arg(format!("{}:stray", probe.display())).args(["--at", "mnemonic:flat_store*"]).arg(&kernel);
    let said = launch.args(["out:result:16", "i32:2"]).fails(3, &format!("inserted at the original {store:#x}\n"));
    assert!(said.contains("in stray") && said.contains("source.c:2 in store"), "{said}");
}
