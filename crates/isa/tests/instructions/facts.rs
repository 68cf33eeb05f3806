//! The typed facts, against the code that LLVM generates, AMD's opcode numbers and the manuals' formulas.

use std::cmp::Ordering;

use wavetap_isa::{
    AtomicOp, Cache, CacheAction, Direction, Half, Inst, NumberType, Op, Operand, Reg, Role, Scope, Space,
};
use wavetap_testkit::{Run, llvm};

use crate::{assemble, isa};

/// Compiles each body of LLVM IR as a function, and gives each function's instructions.
fn compile(chip: &str, bodies: &[String]) -> Vec<Vec<Inst>> {
    let functions: String = bodies
        .iter()
        .enumerate()
        .map(|(at, body)| format!("define {}\n", body.replace("@f", &format!("@f{at}"))))
        .collect();
    let object = llvm("llc")
        .args(["-mtriple=amdgcn-amd-amdhsa", "-filetype=obj", "-mcpu", chip])
        .feed(functions + "!0 = !{}")
        .bytes();
    let code = llvm("llvm-objcopy").args(["--dump-section=.text=/dev/stdout", "-", "/dev/null"]).feed(object).bytes();
    let all: Vec<Inst> = isa(chip).instructions(&code).map(|(_, inst)| inst.unwrap()).collect();
    let functions: Vec<_> = all.split(|inst| inst.op() == Op::SSetpcB64).take(bodies.len()).map(Vec::from).collect();
    assert_eq!(functions.len(), bodies.len());
    functions
}

#[track_caller]
fn only_access(function: &[Inst]) -> Inst {
    let accesses: Vec<_> = function.iter().filter(|inst| inst.memory().is_some()).collect();
    assert_eq!(accesses.len(), 1, "{function:?}");
    *accesses[0]
}

#[test]
fn an_atomic_has_the_operation_and_type_that_llvm_compiled_it_from() {
    use AtomicOp::*;
    use NumberType::*;
    let rows = [
        ("xchg", "i64", Swap, B64),
        ("add", "i32", Add, U32),
        ("sub", "i64", Sub, U64),
        ("and", "i32", And, B32),
        ("or", "i64", Or, B64),
        ("xor", "i32", Xor, B32),
        ("min", "i32", Min, I32),
        ("max", "i64", Max, I64),
        ("umin", "i64", Min, U64),
        ("umax", "i32", Max, U32),
        ("uinc_wrap", "i32", Inc, U32),
        ("udec_wrap", "i64", Dec, U64),
        ("fadd", "float", Add, F32),
        ("fadd", "<2 x half>", Add, F16),
        ("fadd", "<2 x bfloat>", Add, Bf16),
    ];
    let places = [(0, Space::Flat), (1, Space::Global), (3, Space::Lds)];
    let (mut bodies, mut expected) = (Vec::new(), Vec::new());
    for (name, ty, op, number) in rows {
        // LLVM guards a flat atomic of 64 bits with a test for scratch.
        for (number_of_space, space) in places.into_iter().filter(|place| place.0 != 0 || ty == "i32") {
            for returns in [false, true] {
                let (pointer, result) =
                    (format!("ptr addrspace({number_of_space}) %p"), if returns { "%old" } else { "%v" });
                bodies.push(format!(
                    "{ty} @f({pointer}, {ty} %v) {{ %old = atomicrmw {name} {pointer}, {ty} %v syncscope(\"agent\") \
                     monotonic, !amdgpu.no.fine.grained.memory !0\n ret {ty} {result} }}"
                ));
                // LDS has no exchange that returns nothing.
                let returns = returns || op == Swap && space == Space::Lds;
                expected.push((space, if ty == "i64" { 8 } else { 4 }, op, number, ty.starts_with('<'), returns));
            }
        }
    }
    for chip in ["gfx942", "gfx1201"] {
        for (function, expected) in compile(chip, &bodies).iter().zip(&expected) {
            let inst = only_access(function);
            let (access, atomic) = (inst.memory().unwrap(), inst.atomic().unwrap());
            let found = (access.space, access.bytes, atomic.op, atomic.ty, atomic.packed, atomic.returns);
            assert_eq!(found, *expected, "{chip}: {inst}");
        }
    }
}

#[test]
fn a_narrow_load_has_the_extension_and_half_that_llvm_compiled_it_from() {
    let (mut bodies, mut expected) = (Vec::new(), Vec::new());
    for pointer in [0, 1, 3, 5].map(|space| format!("ptr addrspace({space}) %p")) {
        for (extension, signed) in [("zext", false), ("sext", true)] {
            for (ty, bytes) in [("i8", 1), ("i16", 2)] {
                let load = format!("%m = load {ty}, {pointer}\n %x = {extension} {ty} %m to i32");
                bodies.push(format!("i32 @f({pointer}) {{ {load}\n ret i32 %x }}"));
                expected.push((bytes, signed, None));
            }
            for (index, half) in [Half::Low, Half::High].into_iter().enumerate() {
                let load = format!("%m = load i8, {pointer}\n %x = {extension} i8 %m to i16");
                let insert = format!("%r = insertelement <2 x i16> %v, i16 %x, i32 {index}");
                bodies
                    .push(format!("<2 x i16> @f({pointer}, <2 x i16> %v) {{ {load}\n {insert}\n ret <2 x i16> %r }}"));
                expected.push((1, signed, Some(half)));
            }
        }
    }
    for chip in ["gfx900", "gfx1030"] {
        for (function, expected) in compile(chip, &bodies).iter().zip(&expected) {
            let inst = only_access(function);
            let access = inst.memory().unwrap();
            assert_eq!((access.bytes, access.signed, access.half), *expected, "{chip}: {inst}");
        }
    }
}

#[test]
fn accesses_and_fences_have_the_scope_that_llvm_compiled_them_from() {
    for (chip, narrowest, workgroup) in
        [("gfx942", Scope::Wave, Scope::Workgroup), ("gfx1201", Scope::ComputeUnit, Scope::ShaderEngine)]
    {
        let scopes =
            [("wavefront", narrowest), ("workgroup", workgroup), ("agent", Scope::Device), ("", Scope::System)];
        let bodies = scopes.map(|(name, _)| {
            format!(
                "void @f(ptr addrspace(1) %p) {{
                    %v = load atomic i32, ptr addrspace(1) %p syncscope(\"{name}\") acquire, align 4
                    store atomic i32 %v, ptr addrspace(1) %p syncscope(\"{name}\") release, align 4
                    %old = atomicrmw add ptr addrspace(1) %p, i32 %v syncscope(\"{name}\") monotonic
                    ret void
                }}"
            )
        });
        for (function, (_, scope)) in compile(chip, &bodies).iter().zip(scopes) {
            let accesses: Vec<_> = function.iter().filter(|inst| inst.memory().is_some()).collect();
            let [load, store, atomic] = accesses[..] else { panic!("{function:?}") };
            for inst in [load, store] {
                assert_eq!((inst.scope(), inst.bypasses_cache()), (Some(scope), scope != narrowest), "{chip}: {inst}");
            }
            // CDNA 3 has no atomics for a narrower scope than the device.
            assert_eq!(
                atomic.scope(),
                Some(if chip == "gfx942" { scope.max(Scope::Device) } else { scope }),
                "{atomic}"
            );
            let fences: Vec<_> =
                function.iter().filter_map(|inst| Some((inst.cache_operation()?.action, inst.scope()?))).collect();
            if scope == Scope::System {
                assert_eq!(fences, [(CacheAction::Invalidate, scope), (CacheAction::WriteBack, scope)], "{chip}");
            }
            assert!(fences.iter().all(|fence| fence.1 == scope), "{chip}: {fences:?}");
        }
    }
}

#[test]
fn an_acquire_on_older_chips_bypasses_and_invalidates_the_near_caches() {
    let body = "i32 @f(ptr addrspace(1) %p) {
        %v = load atomic i32, ptr addrspace(1) %p syncscope(\"agent\") acquire, align 4\n ret i32 %v }";
    for (chip, caches) in [("gfx90a", &[Cache::Vector][..]), ("gfx1100", &[Cache::ShaderArray, Cache::Vector])] {
        let function = &compile(chip, &[body.into()])[0];
        assert_eq!((only_access(function).scope(), only_access(function).bypasses_cache()), (None, true), "{chip}");
        let operations = function.iter().filter_map(Inst::cache_operation).filter(|it| it.action.orders_memory());
        assert_eq!(operations.map(|it| it.cache).collect::<Vec<_>>(), caches, "{chip}");
    }
}

/// In the low bits of a comparison's opcode, AMD has one bit for each outcome: less, equal, greater and unordered.
#[test]
fn a_comparison_holds_for_the_outcomes_that_its_opcode_names() {
    let outcomes = [Some(Ordering::Less), Some(Ordering::Equal), Some(Ordering::Greater), None];
    let mut checked = 0;
    for opcode in 0..256u32 {
        let Ok(inst) = isa("gfx900").decode(&(0x7c00_0100 | opcode << 17).to_le_bytes()) else { continue };
        let comparison = inst.op().comparison().unwrap();
        assert_eq!(comparison.writes_exec, inst.writes().contains(Reg::ExecLo), "{inst}");
        let registers = inst.operand(Role::Src0).and_then(Operand::regs).unwrap().count;
        assert_eq!(comparison.ty.bits().div_ceil(32), u32::from(registers), "{inst}");
        for (bit, order) in outcomes.into_iter().enumerate().take(if comparison.ty.is_float() { 4 } else { 3 }) {
            // The tests for a class have the lowest opcodes.
            let expected = (opcode >= 0x20).then_some(opcode >> bit & 1 != 0);
            assert_eq!(comparison.predicate.holds(order), expected, "{inst} for {order:?}");
        }
        checked += 1;
    }
    assert_eq!(checked, 6 + 3 * 32 + 3 * 32);
}

/// The sizes of operands are learned from llvm-mc, independently of the shapes.
#[test]
fn each_matrix_fills_the_registers_that_llvm_gives_it() {
    // gfx11 has a copy of A and B in each half of the wave, and a whole register for each element of D.
    for (chip, encoding, copies, least_bits) in [
        ("gfx908", 0xd380_0000u32, 1, 0),
        ("gfx90a", 0xd380_0000, 1, 0),
        ("gfx942", 0xd380_0000, 1, 0),
        ("gfx950", 0xd380_0000, 1, 0),
        ("gfx1100", 0xcc00_0000, 2, 32),
        ("gfx1201", 0xcc00_0000, 1, 0),
    ] {
        let (isa, mut unseen) = (isa(chip), Vec::from_iter(isa(chip).ops().filter(|op| op.matrix_shape().is_some())));
        // Each opcode, with all operands at register 0.
        for first_word in (0..128).map(|opcode| encoding | opcode << 16) {
            let Ok(inst) = isa.decode(&(0x0402_0100 << 32 | u64::from(first_word)).to_le_bytes()) else { continue };
            let Some(shape) = inst.op().matrix_shape() else { continue };
            let [m, n, k, blocks] = [shape.m, shape.n, shape.k, shape.blocks].map(u32::from);
            let a = m * k * shape.a.bits() * copies / if shape.sparse { 2 } else { 1 };
            let (b, d) = (k * n * shape.b.bits() * copies, m * n * shape.d.bits().max(least_bits));
            for (role, bits) in [(Role::Src0, a), (Role::Src1, b), (Role::Dst, d)] {
                let registers = inst.operand(role).and_then(Operand::regs).unwrap().count;
                let needed = (bits * blocks).div_ceil(32 * isa.wave_size().lanes());
                assert_eq!(needed, u32::from(registers), "{role:?} of {inst} on {chip}");
            }
            unseen.retain(|&op| op != inst.op());
        }
        // The scaled MFMAs have an encoding of four words.
        assert_eq!(unseen.len(), if chip == "gfx950" { 2 } else { 0 }, "{chip}: {unseen:?}");
    }
}

#[test]
fn addresses_follow_the_formulas_of_the_manuals() {
    // Lane 3 has these registers.
    let read = |register| match register {
        Reg::Vgpr(2) => Some(0x8002_0100),
        Reg::Vgpr(3) => Some(0x7),
        Reg::Sgpr(4) => Some(0x4000),
        Reg::Sgpr(5) => Some(0x9),
        Reg::Sgpr(6) => Some(0x3),
        Reg::M0 => Some(0xab_0200),
        _ => None,
    };
    for (chip, text, nth, expected) in [
        ("gfx900", "flat_load_dword v0, v[2:3] offset:8", 0, 0x7_8002_0108),
        ("gfx900", "global_load_dword v0, v2, s[4:5] offset:-8", 0, 0x9_8002_40f8),
        ("gfx1030", "global_load_dword_addtid v0, s[4:5] offset:16", 0, 0x9_0000_401c),
        ("gfx1250", "global_load_b64 v[0:1], v3, s[4:5] scale_offset", 0, 0x9_0000_4038),
        ("gfx1100", "scratch_load_b32 v0, v3, s4 offset:16", 0, 0x4017),
        ("gfx900", "s_load_dword s0, s[4:5], s6 offset:0x10", 0, 0x9_0000_4013),
        ("gfx900", "s_scratch_load_dword s0, s[4:5], s6", 0, 0x9_0000_40c0),
        ("gfx900", "ds_read2_b64 v[4:7], v3 offset0:2 offset1:5", 0, 7 + 2 * 8),
        ("gfx900", "ds_read2st64_b32 v[4:5], v3 offset0:2 offset1:5", 1, 7 + 5 * 4 * 64),
        ("gfx900", "ds_write_addtid_b32 v0 offset:16", 0, 0x200 + 16 + 3 * 4),
        ("gfx900", "ds_append v0 offset:16", 0, 0x210),
        ("gfx900", "ds_add_src2_u32 v2 offset:5", 0, 0x100),
    ] {
        let form = assemble(chip, text).address(nth).unwrap();
        assert_eq!(form.evaluate(3, read), Some(expected), "{text}");
    }
    let into_lds = assemble("gfx942", "global_load_lds_dword v[2:3], off offset:8").lds_destination().unwrap();
    assert_eq!(into_lds.evaluate(3, read), Some(0x200 + 8 + 3 * 4));
    assert_eq!(assemble("gfx900", "ds_read_b32 v0, v3").address(1), None);
}

#[test]
fn an_image_compare_and_swap_of_floats_updates_one_value() {
    for (data, dmask, bytes, ty) in [("v[0:1]", 3, 4, NumberType::F32), ("v[0:3]", 15, 8, NumberType::F64)] {
        let inst = assemble("gfx1030", &format!("image_atomic_fcmpswap {data}, v4, s[0:7] dmask:{dmask} dim:1D unorm"));
        let access = inst.memory().unwrap();
        assert_eq!((access.direction, access.bytes, inst.atomic().unwrap().ty), (Direction::Atomic, bytes, ty));
    }
}
