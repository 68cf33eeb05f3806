//! Tools that are written against `wavetap-rewrite`. What they count follows from the kernels' source.

use std::fs;
use std::path::Path;

use wavetap_isa::{Modifier, Op, Operand, Reg, Regs, Role};
use wavetap_object::CodeObject;
use wavetap_rewrite::probe::Link;
use wavetap_rewrite::{Code, Data, Result, Rewriter, Site, When};
use wavetap_testkit::{Run, clobbering_probe};

use crate::assembly::Handwritten;
use crate::support::{Scratch, wavetap};
use crate::{GPUS, Gpu, numbers};

const SOME_GPUS: [Gpu; 4] = [GPUS[1], GPUS[2], GPUS[7], GPUS[9]];

/// Multiplies the work-item's number by 3 five times.
const LOOP: &str = "s_mov_b32 s4, 5\nv_mov_b32 v1, v0
    again: v_mul_u32_u24 v1, 3, v1\ns_sub_u32 s4, s4, 1\ns_cmp_lg_u32 s4, 0\ns_cbranch_scc1 again\nFINISH";

fn rewritten<T: Sync>(
    kernel: &Path,
    prepare: impl FnOnce(&mut Rewriter<'_>) -> T,
    visit: impl Fn(&T, &mut Site<'_>) -> Result<()> + Sync,
) -> std::result::Result<Vec<u8>, String> {
    let bytes = fs::read(kernel).unwrap();
    let mut rewriter = Rewriter::new(&CodeObject::parse(&bytes).unwrap(), |_| true).unwrap();
    let state = prepare(&mut rewriter);
    let rewritten = rewriter.rewrite(|site| visit(&state, site)).unwrap();
    match rewritten.refusals() {
        [] => Ok(rewritten.finish().unwrap()),
        refusals => Err(refusals[0].to_string()),
    }
}

/// What the kernel stores for 4 work-items, then the variables that `options` dump.
fn launch(object: &[u8], options: &str) -> Vec<u64> {
    let scratch = Scratch::new();
    let mut launch = wavetap(&format!("launch --strict --grid 1 --block 4 {options}"));
    numbers(&launch.arg(scratch.write("object", object)).arg("out:-:u32x4").text())
}

/// Adds each active lane's `amount` to the word of `data` with this index.
fn add(code: &mut Code<'_>, data: Data, index: i32, amount: impl Into<Operand>) -> Result<()> {
    let (base, zero, value) = (code.address_of(data, 0)?, code.vgprs(1)?, code.vgprs(1)?);
    code.op(Op::VMovB32, zero, &[Operand::Int(0)])?;
    code.op(Op::VMovB32, value, &[amount.into()])?;
    let atomic = code.isa().build(Op::GlobalAtomicAddU32).operand(Role::Base, base).operand(Role::Addr, zero);
    code.build(atomic.operand(Role::Data, value).modifier(Modifier::Offset, 4 * index))
}

fn is(site: &Site<'_>, op: Op) -> bool {
    site.instruction().inst.op() == op
}

#[test]
fn inserted_code_sees_the_values_before_and_after() {
    for gpu in SOME_GPUS {
        let data = |rewriter: &mut Rewriter<'_>| rewriter.add_data("sums", 12).unwrap();
        let object = rewritten(&Handwritten::new(gpu).assemble(LOOP), data, |&sums, site| {
            if site.is_entry() {
                site.insert(When::Entry, |code| add(code, sums, 0, Operand::Int(1)))?;
            } else if is(site, Op::VMulU32U24) {
                site.insert(When::Before, |code| add(code, sums, 1, Reg::Vgpr(1)))?;
                site.insert(When::After, |code| add(code, sums, 2, Reg::Vgpr(1)))?;
            }
            Ok(())
        });
        let before = (1 + 2 + 3) * (1 + 3 + 9 + 27 + 81);
        assert_eq!(launch(&object.unwrap(), "--dump sums:-:u32"), [0, 243, 486, 729, 4, before, 3 * before], "{gpu:?}");
    }
}

#[test]
fn a_write_reaches_the_kernel_only_if_it_is_declared_as_a_change() {
    let (factor, counter) = (Reg::Vgpr(1), Reg::Sgpr(4));
    for gpu in SOME_GPUS {
        let object = rewritten(
            &Handwritten::new(gpu).assemble(LOOP),
            |_| (),
            |(), site| {
                if !is(site, Op::SCbranchScc1) {
                    return Ok(());
                }
                site.insert(When::Before, |code| {
                    code.change(factor);
                    code.op(Op::VAddNcU32, factor, &[Operand::Int(1), factor.into()])?;
                    code.op(Op::VMovB32, Reg::Vgpr(0), &[Operand::Int(0)])?;
                    code.op(Op::SAndB32, counter, &[counter.into(), Operand::Int(0)])?;
                    code.op(Op::SMovB32, Reg::ExecLo, &[Operand::Int(1)])
                })
            },
        );
        assert_eq!(launch(&object.unwrap(), ""), [0, 1, 2, 3].map(|id| 243 * id + 121), "{gpu:?}");
    }
}

#[test]
fn reserved_registers_last_through_the_kernel_and_its_probes() {
    for gpu in SOME_GPUS {
        let probe = clobbering_probe(gpu.0, gpu.1).bytes();
        let prepare = |rewriter: &mut Rewriter<'_>| {
            let probe = rewriter.add_probe(&CodeObject::parse(&probe).unwrap(), "clobber", Link::Merge).unwrap();
            let reserved = [rewriter.reserve_sgprs(0, 1).unwrap(), rewriter.reserve_vgprs(0, 1).unwrap()];
            (reserved, probe, rewriter.add_data("counts", 8).unwrap())
        };
        let object =
            rewritten(&Handwritten::new(gpu).assemble(LOOP), prepare, |&([scalar, vector], probe, counts), site| {
                if site.is_entry() {
                    site.insert(When::Entry, |code| {
                        code.op(Op::SMovB32, scalar, &[Operand::Int(0)])?;
                        code.op(Op::VMovB32, vector, &[Operand::Int(0)])
                    })?;
                }
                site.call(When::Before, probe, &[], None)?;
                if is(site, Op::VMulU32U24) {
                    site.insert(When::After, |code| {
                        code.op(Op::SAddU32, scalar, &[scalar.into(), Operand::Int(1)])?;
                        code.op(Op::VAddNcU32, vector, &[Reg::Vgpr(0).into(), vector.into()])
                    })?;
                } else if is(site, Op::SEndpgm) {
                    site.insert(When::Before, |code| {
                        add(code, counts, 0, scalar).and_then(|()| add(code, counts, 1, vector))
                    })?;
                }
                Ok(())
            });
        assert_eq!(launch(&object.unwrap(), "--dump counts:-:u32"), [0, 243, 486, 729, 4 * 5, 6 * 5], "{gpu:?}");
    }
}

#[test]
fn registers_are_reserved_only_while_the_largest_workgroup_fits() {
    let reserve = |kernel: &Handwritten, body: &str| {
        let bytes = fs::read(kernel.assemble(body)).unwrap();
        let mut rewriter = Rewriter::new(&CodeObject::parse(&bytes).unwrap(), |_| true).unwrap();
        [
            rewriter.reserve_sgprs(0, 2),
            rewriter.reserve_sgprs(0, 4),
            rewriter.reserve_vgprs(0, 2),
            rewriter.reserve_vgprs(0, 1),
        ]
    };
    let body = "s_mov_b32 s96, 0\nv_mov_b32 v124, 0\nFINISH";
    let (pair, vgprs) = (Some(Regs::new(Reg::Sgpr(98), 2)), Some(Regs::new(Reg::Vgpr(126), 2)));
    // A gfx90a wave has 102 SGPRs, and its 512 VGPRs are shared by the four waves of 1,024 work-items on each SIMD.
    let kernel = Handwritten { vgprs: 128, ..Handwritten::new(GPUS[2]) };
    assert_eq!(reserve(&kernel, body), [pair, None, vgprs, None]);
    let kernel = Handwritten { largest_workgroup: 256, ..kernel };
    assert_eq!(reserve(&kernel, body), [pair, None, vgprs, Some(Reg::Vgpr(128).into())]);
}

#[test]
fn mistakes_in_inserted_code_refuse_the_kernel() {
    type Mistake = fn(&mut Code<'_>) -> Result<()>;
    let nop: Mistake = |code| code.op(Op::SMovB32, Reg::Sgpr(9), &[Operand::Int(0)]);
    let unbound: Mistake = |code| {
        let label = code.label();
        code.branch(Op::SBranch, label)
    };
    let far: Mistake = |code| {
        let load = code.isa().build(Op::DsLoadB32).operand(Role::Dst, Reg::Vgpr(2)).operand(Role::Addr, Reg::Vgpr(0));
        code.build(load.modifier(Modifier::Offset, 65536))
    };
    let kernel = Handwritten::new(GPUS[2]).assemble(LOOP);
    for (when, mistake, message) in [
        (When::Entry, nop, "is not the entry of a function"),
        (When::Before, unbound, "a label that it never binds"),
        (When::Before, far, "65536"),
        (When::After, |code| code.vgprs(200).map(drop), "needs more than the kernel's 128 VGPRs"),
    ] {
        let refusal = rewritten(&kernel, |_| (), |(), site| site.insert(when, mistake)).unwrap_err();
        assert!(refusal.contains(message), "{refusal}");
    }
}
