//! The records that probes emit reach `--trace`, and none is lost.

use std::fs;

use wavetap_testkit::{Compile, Run};

use crate::support::{Expect, Scratch, small_object, wavetap};

/// Each lane but every fifth emits its number and a round, in records of three bytes.
const EMITTER: &str = r#"
#include "wavetap.h"
void emit(unsigned rounds) {
  unsigned item = __builtin_amdgcn_workgroup_id_x() * 256 + __builtin_amdgcn_workitem_id_x();
  for (unsigned round = 0; round < rounds; round++)
    if ((item + round) % 5) wavetap_emit(&(unsigned){round << 12 | item}, 3);
}"#;

#[test]
fn a_trace_of_a_hundred_channels_arrives_whole() {
    const ROUNDS: u32 = 350;
    let (scratch, header) = (Scratch::new(), wavetap("header").bytes());
    let expected: Vec<_> = (0..ROUNDS << 12).filter(|record| ((record & 4095) + (record >> 12)) % 5 != 0).collect();
    for (target, link) in [("gfx908", "merge"), ("gfx942", "external"), ("gfx1030", "external"), ("gfx1201", "merge")] {
        scratch.write("kernel", small_object(target));
        scratch.write("probe", Compile::c(EMITTER).with_file("wavetap.h", &header).gpu(target).flags(["-O2"]).bytes());
        let probe = format!("--probe probe:emit --at entry --arg u32:{ROUNDS} --link {link}");
        let launch = format!("launch kernel --grid 16 --block 256 out:x:4 {probe}");
        scratch.wavetap(&format!("{launch} --trace trace --trace-buffer 32768")).ends_with(0);

        let bytes = fs::read(scratch.path("trace")).unwrap();
        let mut records: Vec<_> = bytes.chunks(3).map(|it| u32::from_le_bytes([it[0], it[1], it[2], 0])).collect();
        records.sort_unstable();
        assert!(bytes.len() > 100 * 32768 && records == expected, "{target}: {} bytes", bytes.len());
        // A file that cannot take the records must not leave the kernel waiting.
        scratch.wavetap(&format!("{launch} --trace /dev/full")).fails(1, "cannot write /dev/full");
    }
}

#[test]
fn a_probe_compiled_with_the_first_version_of_the_channel_still_traces() {
    let scratch = Scratch::new();
    let header = wavetap("header").text().replace("channel_v2", "channel_v1").replace(" + ring->counter_offset", "");
    scratch.write("kernel", small_object("gfx90a"));
    scratch.write("probe", Compile::c(EMITTER).with_file("wavetap.h", header).gpu("gfx90a").flags(["-O2"]).bytes());
    let launch = "launch kernel --grid 1 --block 3 out:x:4 --probe probe:emit --at entry --arg u32:1 --trace -";
    assert_eq!(scratch.wavetap(launch).bytes(), [1, 0, 0, 2, 0, 0]);
}

#[test]
fn a_trace_needs_code_that_emits() {
    let scratch = Scratch::new();
    scratch.write("kernel", small_object("gfx90a"));
    scratch.wavetap("launch kernel --grid 1 --block 1 out:x:4 --trace trace").fails(1, "wavetap.h");
    assert!(!scratch.path("trace").exists());
}
