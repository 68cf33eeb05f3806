//! Loads that write straight into LDS.

use wavetap_testkit::hazards::lds::{LOADS, SET_UP, fill, uses};
use wavetap_testkit::hazards::{CHIPS, is_among};

use super::{faults_of_broken, run_all, run_in_workgroups};

#[test]
fn lds_is_not_used_before_the_load_into_it_is_waited_for() {
    for chip in CHIPS.into_iter().filter(|chip| is_among(chip, "900-1030")) {
        for fault in faults_of_broken(chip, &uses(chip)) {
            let expected = "LDS is used while a load into it may be under way (it needs `s_waitcnt vmcnt(0)` first)";
            assert!(fault.to_string().contains(expected), "{chip}: {fault}");
        }
    }
}

#[test]
fn double_buffering_waits_only_for_the_older_load() {
    for (chip, load) in [("gfx90a", LOADS[0].1), ("gfx942", LOADS[4].1), ("gfx1030", LOADS[3].1)] {
        let both = format!("{SET_UP}; {}; {}", fill(load, 0), fill(load, 32));
        let pairs = [
            ["vmcnt(1); ds_read_b32 v5, v4", "vmcnt(2); ds_read_b32 v5, v4"],
            ["vmcnt(1); ds_read_b32 v5, v1 offset:28", "vmcnt(1); ds_read_b32 v5, v1 offset:32"],
            ["vmcnt(2); ds_read_b32 v5, v1 offset:64", "vmcnt(2); ds_read_b32 v5, v1 offset:60"],
        ];
        let faults = faults_of_broken(chip, &pairs.map(|pair| pair.map(|rest| format!("{both}; s_waitcnt {rest}"))));
        assert!(faults[0].to_string().contains("needs `s_waitcnt vmcnt(1)`"), "{chip}: {}", faults[0]);
    }
}

#[test]
fn a_wide_load_fills_only_the_bytes_of_its_active_lanes() {
    let load = |op| format!("s_mov_b64 exec, 5; {}", fill(&format!("global_load_lds_{op} v[2:3], off"), 0));
    let reads = |op| [0, 12, 16, 32, 44, 48].map(|offset| format!("{}; ds_read_b32 v5, v1 offset:{offset}", load(op)));
    let stopped = |op| run_all("gfx950", &reads(op)).iter().map(Option::is_some).collect::<Vec<_>>();
    assert_eq!(stopped("dwordx4"), [true, true, false, true, true, false]);
    assert_eq!(stopped("dwordx3"), [true, false, false, true, false, false]);
}

#[test]
fn another_wave_needs_the_wait_before_the_barrier() {
    let (load, wait, read) = (fill(LOADS[4].1, 0), "s_waitcnt vmcnt(0)", "ds_read_b32 v5, v4");
    let poll = "3: ds_read_b32 v5, v1 offset:64; s_waitcnt lgkmcnt(0); v_cmp_ne_u32 vcc, 1, v5; s_cbranch_vccnz 3b";
    let (clear, set) = ("ds_write_b32 v1, v1 offset:64", "v_mov_b32 v6, 1; ds_write_b32 v1, v6 offset:64");
    // What the loading wave does, what the other one does, and whether that is wrong.
    let cases = [
        (format!("{load}; {wait}; s_barrier"), format!("s_barrier; {read}"), false),
        (format!("{load}; s_barrier; {wait}"), format!("s_barrier; {read}"), true),
        (format!("{load}; s_barrier; {wait}; s_barrier"), format!("s_barrier; {read}; s_barrier"), true),
        (format!("{load}; s_barrier; {wait}; s_barrier"), format!("s_barrier; s_barrier; {read}"), false),
        (format!("{load}; s_barrier; s_barrier; {wait}"), format!("s_barrier; s_barrier; {read}"), true),
        (format!("{load}; s_barrier; {wait}"), format!("s_barrier; {read} offset:32"), false),
        (format!("{clear}; {load}; s_barrier; {wait}; {set}"), format!("s_barrier; {poll}; {read}"), false),
        (format!("{clear}; {load}; s_barrier; {set}; {wait}"), format!("s_barrier; {poll}; {read}"), true),
    ];
    // The verdict must not depend on which wave runs first.
    for loader in [0, 1] {
        let choose = format!("v_readfirstlane_b32 s8, v0; s_cmp_lg_u32 s8, {}; s_cbranch_scc1 2f", 64 * loader);
        let pieces =
            cases.each_ref().map(|(loads, other, _)| format!("{SET_UP}; {choose}; {loads}; s_endpgm; 2: {other}"));
        for (fault, (loads, other, is_wrong)) in run_in_workgroups("gfx942", 128, &pieces).iter().zip(&cases) {
            let names_loader = |fault: &_| format!("{fault}").contains(&format!("a load into it by wave {loader}"));
            assert_eq!(fault.as_ref().map(names_loader), is_wrong.then_some(true), "{loads} | {other}: {fault:?}");
        }
    }
}
