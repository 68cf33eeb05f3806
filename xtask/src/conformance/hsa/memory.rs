//! Checks which memory features the tools depend on, and the warning that `run` gives for an LDS overrun.
//!
//! The emulator has no caches, and its atomics work on all memory, so wrong choices would go unnoticed. These cases
//! therefore check what a real GPU would be given: whose memory the atomics go to, and which fence a packet has.

use std::fs;

use anyhow::{Context, Result, ensure};
use wavetap_testkit::Run;

use super::{CHIP, Fixture, expect_exit};
use crate::rocm::{hip_program, install_loader};

fn has_a_record_for_each_lane(fixture: &Fixture) -> Result<()> {
    let expected: Vec<u8> = (0..64u32).flat_map(u32::to_le_bytes).collect();
    ensure!(fs::read(fixture.path("trace"))? == expected, "the trace is not whole");
    Ok(())
}

pub fn no_atomic_needs_pcie(fixture: &Fixture) -> Result<()> {
    // The kernel emits one batch of 65 words: its length, and a record for each of the 64 lanes.
    for (system, owners) in [
        ("", "tally on gpu, counter on host, 65 in the ring's own"),
        ("--gpus 2", "tally on host, counter on host, 65 in the ring's own"),
        ("--no-pcie-atomics", "tally on gpu, counter on gpu, 0 in the ring's own"),
        ("--no-pcie-atomics --gpus 2", "tally on gpu, counter on gpu, 0 in the ring's own"),
    ] {
        fs::write(fixture.path("start"), 1000u32.to_le_bytes())?;
        let options = format!("{system} --trace trace --set tally:io:start:end");
        expect_exit(&mut fixture.run(&format!("{options} -- ./loader heap fill owners")), Some(0), &[owners])?;
        ensure!(fs::read(fixture.path("end"))? == 1064u32.to_le_bytes(), "the tally is wrong with `{system}`");
        has_a_record_for_each_lane(fixture).context(system)?;
    }
    Ok(())
}

pub fn what_needs_pcie_atomics_is_refused(fixture: &Fixture) -> Result<()> {
    // `tools.hip` runs on each GPU.
    let probe = "--probe module:count --at entry -k work --set tally:out:-:u32x1";
    let mut shared = fixture.run(&format!("--no-pcie-atomics --gpus 2 {probe} --"));
    expect_exit(shared.arg(hip_program("tools")), Some(1), &["cannot share the buffer of tally", "no PCIe atomics"])?;

    let first_header = fixture.wavetap("header").text().replace("_v2", "_v1").replace(" + ring->counter_offset", "");
    install_loader(fixture.directory.path(), CHIP, &first_header)?;
    expect_exit(&mut fixture.run("--trace trace -- ./loader heap fill exit"), Some(0), &[])?;
    has_a_record_for_each_lane(fixture)?;
    let mut older = fixture.run("--no-pcie-atomics --trace trace -- ./loader heap fill exit");
    expect_exit(&mut older, Some(1), &["older wavetap.h", "no PCIe atomics"]).map(drop)
}

pub fn finished_kernels_are_written_back(fixture: &Fixture) -> Result<()> {
    // From hsa.h: `HSA_PACKET_TYPE_KERNEL_DISPATCH | HSA_FENCE_SCOPE_SYSTEM <<
    // HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE`.
    let header = 2 | 2 << 11;
    for ending in ["exit", "close", "leave"] {
        let text = expect_exit(
            &mut fixture.run(&format!("--dump packet_header:-:u32 -- ./loader heap fill {ending}")),
            Some(0),
            &[],
        )?;
        ensure!(text == format!("{header}\n"), "{ending}: {text}");
    }
    Ok(())
}

pub fn unfinished_kernels_make_results_partial(fixture: &Fixture) -> Result<()> {
    const REASON: &str = "left 1 of its dispatches unfinished";
    // The inner run has no driver to tell it of the fault, as on a real GPU.
    let survivor = "-- ./wavetap run --tool profile --report report -- ./loader heap fill survive";
    expect_exit(&mut fixture.run(survivor), Some(3), &["This report is partial", REASON])?;
    ensure!(fixture.json("report")?["partial"] == true, "the saved report is not partial");
    let mut leaver = fixture.run("--dump packet_header:- -- ./loader heap spin leave");
    expect_exit(&mut leaver, Some(0), &["the results may be partial", REASON]).map(drop)
}

pub fn an_lds_overrun_gets_the_note_of_launch(fixture: &Fixture) -> Result<()> {
    let facts = ["warning: 64 accesses were beyond the workgroup's 0 bytes of LDS", "in kernel overrun\n"];
    let launched = expect_exit(&mut fixture.wavetap("launch module -k overrun --grid 1 --block 64"), Some(0), &facts)?;
    let run = expect_exit(&mut fixture.run("-- ./loader heap overrun exit 3"), Some(0), &facts)?;
    let note = |text: &str| text.find(facts[0]).map(|start| text[start..].to_owned());
    ensure!(note(&run) == note(&launched), "three dispatches should give the note once:\n{run}");
    let quiet = expect_exit(&mut fixture.run("-- ./loader heap fill exit"), Some(0), &[])?;
    ensure!(quiet.is_empty(), "{quiet}");
    Ok(())
}
