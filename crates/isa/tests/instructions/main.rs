//! Instructions that llvm-mc assembles, against what AMD's manuals say of them.
//!
//! Text, encoding and registers of every opcode are compared with LLVM by `cargo xtask conformance`.

mod facts;

use wavetap_isa::{
    Chip, Counter, DecodeError, Direction, Flow, Inst, Isa, Modifier, Op, Operand, Reg, Regs, Role, Space, Waits,
};
use wavetap_testkit::{Run, llvm};

fn isa(chip: &str) -> Isa {
    let chip = Chip::from_name(chip).unwrap();
    Isa::new(chip, chip.default_wave_size()).unwrap()
}

#[track_caller]
fn assemble(chip: &str, text: &str) -> Inst {
    let listing = llvm("llvm-mc").args(["-triple=amdgcn", "-show-encoding", "-mcpu", chip]).feed(text).text();
    let bytes = listing.split_once("encoding: [").unwrap().1.split(']').next().unwrap().split(',');
    let bytes: Vec<u8> = bytes.map(|byte| u8::from_str_radix(&byte[2..], 16).unwrap()).collect();
    let inst = isa(chip).decode(&bytes).unwrap();
    assert_eq!(inst.size(), bytes.len(), "{text}");
    inst
}

#[test]
fn jumps_and_calls_have_their_flow_and_target() {
    for (chip, text, flow, target) in [
        ("gfx900", "s_branch 3", Flow::Jump, Some(0x110)),
        ("gfx900", "s_cbranch_execz -2", Flow::Branch, Some(0xfc)),
        ("gfx900", "s_call_b64 s[30:31], 1", Flow::Call, Some(0x108)),
        ("gfx900", "s_swappc_b64 s[30:31], s[4:5]", Flow::IndirectCall, None),
        ("gfx1100", "s_setpc_b64 s[30:31]", Flow::IndirectJump, None),
        ("gfx1100", "s_trap 2", Flow::Trap, None),
        ("gfx1100", "s_barrier", Flow::Next, None),
        ("gfx803", "s_endpgm", Flow::End, None),
        ("gfx1250", "s_set_pc_i64 s[30:31]", Flow::IndirectJump, None),
        ("gfx1250", "s_add_pc_i64 0x1000", Flow::Jump, Some(0x1108)),
    ] {
        let inst = assemble(chip, text);
        assert_eq!((inst.flow(), inst.branch_target(0x100)), (flow, target), "{text}");
    }
}

#[test]
fn accesses_have_their_space_size_and_counters() {
    use Counter::{Km, Lds, Load, Sample, Store};
    use Direction as Way;
    let rows = [
        ("gfx803", "s_load_dwordx4 s[0:3], s[4:5], 0", Space::Constant, Way::Load, 16, &[Lds][..]),
        ("gfx1200", "s_load_u8 s0, s[4:5], 0", Space::Constant, Way::Load, 1, &[Km]),
        ("gfx803", "flat_store_short v[0:1], v2", Space::Flat, Way::Store, 2, &[Load, Lds]),
        ("gfx900", "global_load_dwordx3 v[0:2], v[4:5], off", Space::Global, Way::Load, 12, &[Load]),
        ("gfx900", "global_store_dword v[4:5], v0, off", Space::Global, Way::Store, 4, &[Load]),
        ("gfx1030", "global_store_dword v[4:5], v0, off", Space::Global, Way::Store, 4, &[Store]),
        ("gfx1100", "global_atomic_add_u64 v[4:5], v[0:1], off", Space::Global, Way::Atomic, 8, &[Store]),
        ("gfx1100", "global_atomic_cmpswap_b32 v2, v[4:5], v[0:1], off glc", Space::Global, Way::Atomic, 4, &[Load]),
        ("gfx90a", "buffer_load_sbyte_d16_hi v0, off, s[0:3], 0", Space::Buffer, Way::Load, 1, &[Load]),
        ("gfx900", "buffer_load_dwordx2 v[0:2], off, s[0:3], 0 tfe", Space::Buffer, Way::Load, 8, &[Load]),
        ("gfx942", "scratch_store_dwordx4 off, v[0:3], s0", Space::Scratch, Way::Store, 16, &[Load]),
        ("gfx950", "global_load_lds_dwordx4 v[0:1], off", Space::Global, Way::Load, 16, &[Load]),
        ("gfx900", "ds_read2_b64 v[0:3], v4 offset1:1", Space::Lds, Way::Load, 8, &[Lds]),
        ("gfx900", "ds_add_u32 v0, v1 gds", Space::Gds, Way::Atomic, 4, &[Lds]),
        ("gfx1100", "ds_store_b8 v0, v1", Space::Lds, Way::Store, 1, &[Lds]),
        ("gfx1100", "ds_cmpstore_rtn_b64 v[0:1], v2, v[4:5], v[6:7]", Space::Lds, Way::Atomic, 8, &[Lds]),
        ("gfx1200", "image_sample v0, v1, s[0:7], s[8:11] dmask:1 dim:1D", Space::Image, Way::Load, 4, &[Sample]),
    ];
    for (chip, text, space, direction, bytes, counters) in rows {
        let inst = assemble(chip, text);
        let access = inst.memory().unwrap();
        assert_eq!((access.space, access.direction, access.bytes), (space, direction, bytes), "{text}");
        assert_eq!(inst.counters().iter().collect::<Vec<_>>(), counters, "{text} on {chip}");
    }
    assert_eq!(assemble("gfx900", "ds_bpermute_b32 v0, v1, v2").memory(), None);
}

#[test]
fn waits_are_read_and_written_in_each_generation() {
    let waits = Waits::default().with(Counter::Load, 9).with(Counter::Lds, 1);
    for chip in ["gfx803", "gfx900", "gfx1030", "gfx1100"] {
        let inst = assemble(chip, "s_waitcnt vmcnt(9) lgkmcnt(1)");
        assert_eq!(inst.waits(), waits, "{chip}");
        assert_eq!(isa(chip).wait(waits), [inst], "{chip}");
    }
    assert_eq!(assemble("gfx1200", "s_wait_loadcnt_dscnt 0x901").waits(), waits);
    let stores = Waits::default().with(Counter::Store, 0);
    assert_eq!(isa("gfx900").wait(stores), [assemble("gfx900", "s_waitcnt vmcnt(0)")]);
    assert_eq!(isa("gfx1100").wait(stores), [assemble("gfx1100", "s_waitcnt_vscnt null, 0")]);
    assert_eq!(isa("gfx1200").wait(stores), [assemble("gfx1200", "s_wait_storecnt 0")]);
}

#[test]
fn one_description_builds_for_every_generation() {
    for (chip, text) in [
        ("gfx900", "global_load_dword v1, v2, s[4:5] offset:-8"),
        ("gfx1030", "global_load_dword v1, v2, s[4:5] offset:-8"),
        ("gfx1100", "global_load_b32 v1, v2, s[4:5] offset:-8"),
        ("gfx1250", "global_load_b32 v1, v2, s[4:5] offset:-8"),
    ] {
        let load =
            isa(chip).build(Op::GlobalLoadB32).operand(Role::Dst, Reg::Vgpr(1)).operand(Role::Addr, Reg::Vgpr(2));
        let load = load.operand(Role::Base, Regs::new(Reg::Sgpr(4), 2)).modifier(Modifier::Offset, -8);
        assert_eq!(load.finish(), Ok(assemble(chip, text)));
    }
}

#[test]
fn what_cannot_be_encoded_is_an_error() {
    let fma = |chip| {
        let registers = [Role::Dst, Role::Src0, Role::Src1].into_iter();
        let fma = registers.fold(isa(chip).build(Op::VFmaF32), |fma, role| fma.operand(role, Reg::Vgpr(0)));
        fma.operand(Role::Src2, Operand::constant(1000)).finish()
    };
    assert_eq!(fma("gfx1030"), Ok(assemble("gfx1030", "v_fma_f32 v0, v0, v0, 1000")));
    assert!(fma("gfx900").unwrap_err().to_string().contains("no form of v_fma_f32 on gfx900"));
    assert_eq!(
        isa("gfx803").build(Op::GlobalLoadB32).finish().unwrap_err().to_string(),
        "gfx803 has no global_load_b32"
    );
}

#[test]
fn a_missing_literal_is_told_from_an_invalid_word() {
    let bytes: Vec<u8> = assemble("gfx900", "v_mov_b32 v0, 1000").bytes().collect();
    assert_eq!(isa("gfx900").decode(&bytes[..7]), Err(DecodeError::Truncated));
    assert_eq!(isa("gfx900").decode(&[0xff; 8]), Err(DecodeError::Invalid));
}

#[test]
#[expect(clippy::disallowed_methods, reason = "this is about the text")]
fn no_words_panic_and_all_that_decode_encode_back() {
    let mut rng = fastrand::Rng::with_seed(4);
    for chip in ["gfx803", "gfx908", "gfx940", "gfx950", "gfx1013", "gfx1030", "gfx1150", "gfx1200", "gfx1250"] {
        // Sparse bits after a random encoding and opcode are valid far more often than uniform ones.
        let word = |at| if at % 3 == 0 { rng.u32(..) } else { rng.u32(..) & rng.u32(..) & rng.u32(..) };
        let bytes: Vec<u8> = (0..150_000).map(word).flat_map(u32::to_le_bytes).collect();
        let mut valid = 0;
        for inst in isa(chip).instructions(&bytes).filter_map(|(_, inst)| inst.ok()) {
            assert!(inst.to_string().starts_with(inst.mnemonic()));
            assert_eq!(inst.rebuild().finish(), Ok(inst), "{chip} {:08x?}", inst.words());
            _ = (
                inst.reads(),
                inst.writes(),
                inst.memory(),
                (inst.address(0), inst.address(1), inst.lds_destination(), inst.atomic(), inst.scope()),
                inst.counters(),
                inst.waits(),
                inst.branch_target(u64::MAX),
            );
            valid += 1;
        }
        assert!(valid > 50_000, "{chip}: {valid}");
    }
}

#[test]
fn only_fields_that_an_instruction_does_not_use_are_ignored() {
    let changed = |text: &str, bits: u64| {
        let clean = assemble("gfx1100", text);
        let bytes: Vec<u8> = clean.bytes().zip(bits.to_le_bytes()).map(|(byte, flip)| byte ^ flip).collect();
        assert_eq!(isa("gfx1100").decode_canonical(&bytes), Err(DecodeError::Invalid), "{text}");
        (clean, isa("gfx1100").decode(&bytes))
    };
    let (clean, decoded) = changed("v_dual_mov_b32 v6, 7 :: v_dual_add_nc_u32 v3, v0, v1", 9 << 9);
    let decoded = decoded.unwrap();
    assert_eq!((decoded.to_string(), decoded.reads()), (clean.to_string(), clean.reads()));
    assert_eq!(decoded.rebuild().finish(), Ok(decoded));
    // The manual does not say what negation does to an integer.
    assert_eq!(changed("v_and_b32_e64 v0, v1, v2", 1 << 61).1, Err(DecodeError::Invalid));
}

#[test]
fn an_offset_can_be_replaced_by_any_that_the_encoding_holds() {
    for (chip, text, reachable, too_far) in [
        ("gfx900", "s_atomic_add_x2 s[2:3], s[4:5], ", 0xffff8, 1 << 21),
        ("gfx900", "ds_read_b32 v1, v2 offset:", 65535, -4),
        ("gfx90a", "global_load_dword v1, v2, s[4:5] offset:", -4096, 4096),
        ("gfx1030", "global_atomic_add_x2 v1, v[2:3], s[4:5] offset:", 2047, 2048),
        ("gfx1201", "buffer_load_b32 v1, off, s[4:7], s0 offset:", 0x7fffff, -4),
    ] {
        let inst = assemble(chip, &format!("{text}4"));
        assert_eq!(inst.with_offset(reachable), Some(assemble(chip, &format!("{text}{reachable}"))));
        assert_eq!(inst.with_offset(too_far), None, "{text}{too_far}");
    }
    assert_eq!(assemble("gfx900", "v_mov_b32 v1, v2").with_offset(4), None);
}
