//! What the tools ask of a system's memory, and what `run` says of LDS.
//!
//! The emulator has no caches, and its atomics work everywhere. So these cases look at what a real GPU would be given:
//! whose memory the atomics go to, and which fence a packet has.

use std::fs;

use anyhow::{Context, Result, ensure};
use wavetap_testkit::Run;

use super::{CHIP, Folder, ends};
use crate::rocm::{hip_program, install_loader};

fn has_a_record_for_each_lane(folder: &Folder) -> Result<()> {
    let expected: Vec<u8> = (0..64u32).flat_map(u32::to_le_bytes).collect();
    ensure!(fs::read(folder.path("trace"))? == expected, "the trace is not whole");
    Ok(())
}

pub fn no_atomic_needs_pcie(folder: &Folder) -> Result<()> {
    // The kernel's one batch has a word for its length, and one for each lane.
    for (system, owners) in [
        ("", "tally on gpu, counter on host, 65 in the ring's own"),
        ("--gpus 2", "tally on host, counter on host, 65 in the ring's own"),
        ("--no-pcie-atomics", "tally on gpu, counter on gpu, 0 in the ring's own"),
        ("--no-pcie-atomics --gpus 2", "tally on gpu, counter on gpu, 0 in the ring's own"),
    ] {
        fs::write(folder.path("start"), 1000u32.to_le_bytes())?;
        let options = format!("{system} --trace trace --set tally:io:start:end");
        ends(&mut folder.run(&format!("{options} -- ./loader heap fill owners")), Some(0), &[owners])?;
        ensure!(fs::read(folder.path("end"))? == 1064u32.to_le_bytes(), "the tally is wrong with `{system}`");
        has_a_record_for_each_lane(folder).context(system)?;
    }
    Ok(())
}

pub fn what_needs_pcie_atomics_is_refused(folder: &Folder) -> Result<()> {
    // `tools.hip` runs on each GPU.
    let probe = "--probe module:count --at entry -k work --set tally:out:-:u32x1";
    let mut shared = folder.run(&format!("--no-pcie-atomics --gpus 2 {probe} --"));
    ends(shared.arg(hip_program("tools")), Some(1), &["cannot share the buffer of tally", "no PCIe atomics"])?;

    let first_header = folder.wavetap("header").text().replace("_v2", "_v1").replace(" + ring->counter_offset", "");
    install_loader(folder.directory.path(), CHIP, &first_header)?;
    ends(&mut folder.run("--trace trace -- ./loader heap fill exit"), Some(0), &[])?;
    has_a_record_for_each_lane(folder)?;
    let mut older = folder.run("--no-pcie-atomics --trace trace -- ./loader heap fill exit");
    ends(&mut older, Some(1), &["older wavetap.h", "no PCIe atomics"]).map(drop)
}

pub fn finished_kernels_are_written_back(folder: &Folder) -> Result<()> {
    // From hsa.h: `HSA_PACKET_TYPE_KERNEL_DISPATCH | HSA_FENCE_SCOPE_SYSTEM <<
    // HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE`.
    let header = 2 | 2 << 11;
    for ending in ["exit", "close", "leave"] {
        let text =
            ends(&mut folder.run(&format!("--dump packet_header:-:u32 -- ./loader heap fill {ending}")), Some(0), &[])?;
        ensure!(text == format!("{header}\n"), "{ending}: {text}");
    }
    Ok(())
}

pub fn unfinished_kernels_make_results_partial(folder: &Folder) -> Result<()> {
    const REASON: &str = "left 1 of its dispatches unfinished";
    // The inner run has no driver to tell it of the fault, as on a real GPU.
    let survivor = "-- ./wavetap run --tool profile --report report -- ./loader heap fill survive";
    ends(&mut folder.run(survivor), Some(3), &["This report is partial", REASON])?;
    ensure!(folder.json("report")?["partial"] == true, "the saved report is not partial");
    let mut leaver = folder.run("--dump packet_header:- -- ./loader heap spin leave");
    ends(&mut leaver, Some(0), &["the results may be partial", REASON]).map(drop)
}

pub fn an_lds_overrun_gets_the_note_of_launch(folder: &Folder) -> Result<()> {
    let facts = ["warning: 64 accesses were beyond the workgroup's 0 bytes of LDS", "in kernel overrun\n"];
    let launched = ends(&mut folder.wavetap("launch module -k overrun --grid 1 --block 64"), Some(0), &facts)?;
    let run = ends(&mut folder.run("-- ./loader heap overrun exit 3"), Some(0), &facts)?;
    let note = |text: &str| text.find(facts[0]).map(|start| text[start..].to_owned());
    ensure!(note(&run) == note(&launched), "three dispatches should give the note once:\n{run}");
    let quiet = ends(&mut folder.run("-- ./loader heap fill exit"), Some(0), &[])?;
    ensure!(quiet.is_empty(), "{quiet}");
    Ok(())
}
