//! A kernel that, for each of a list of saved waves, loads the wave, calls its case, and saves it again.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::process::Command;
use std::sync::Arc;

use wavetap_emu::{Device, Dispatch, Executable, Memory, Protection, Tier};
use wavetap_isa::{Generation, Inst, Isa, Setting, Target};
use wavetap_object::CodeObject;
use wavetap_testkit::{Run, llvm};

use super::saved::{self, REGION_BYTES, SCRATCH_BYTES};
use crate::gpu::on_tier;

/// Where the cases find their global memory: across a 4 GiB boundary.
pub const GLOBAL: u64 = 0x1234_ffff_fc00;
const SAVED_WAVES: u64 = 0x2000_0000_0000;

/// A case that the chip has.
pub struct Case {
    /// Its number in the judge's list.
    pub number: usize,
    pub assembly: String,
    pub instructions: Vec<Inst>,
    /// Where its code starts, from the first case.
    pub entry: u32,
}

pub struct Kernel {
    isa: Isa,
    object: Vec<u8>,
    pub cases: Vec<Case>,
}

impl Kernel {
    /// Builds the kernel from those of the judge's cases that llvm-mc accepts. Instructions are separated by `;`.
    pub fn new(isa: Isa, all_cases: &str) -> Self {
        let lines =
            all_cases.lines().enumerate().flat_map(|(number, case)| case.split(';').map(move |line| (number, line)));
        let (owners, lines): (Vec<_>, Vec<_>) = lines.unzip();
        let errors = assembler(isa).arg("--filetype=null").feed(lines.join("\n")).outcome().stderr;
        let line_of = |error: &str| error.strip_prefix("<stdin>:")?.split(':').next()?.parse::<usize>().ok();
        let rejected: BTreeSet<_> =
            String::from_utf8_lossy(&errors).lines().filter_map(line_of).map(|line| owners[line - 1]).collect();
        let accepted: Vec<_> = all_cases.lines().enumerate().filter(|(number, _)| !rejected.contains(number)).collect();

        let mut source = driver(isa);
        for (number, case) in &accepted {
            writeln!(source, "case_{number}:\n{}\ns_setpc_b64 s[52:53]", case.replace(';', "\n")).unwrap();
        }
        source += "case_end:\n";
        let object = link(isa, source);

        let parsed = CodeObject::parse(&object).unwrap();
        let labels = parsed.symbols().unwrap().into_iter().filter(|symbol| symbol.name.starts_with("case_"));
        let starts: Vec<u64> = labels.map(|symbol| symbol.value).collect::<BTreeSet<_>>().into_iter().collect();
        let cases = accepted.iter().zip(starts.windows(2)).map(|(&(number, assembly), bounds)| {
            let code = &parsed.bytes_at(bounds[0]).unwrap()[..(bounds[1] - bounds[0] - 4) as usize];
            let decoded =
                isa.instructions(code).map(|(_, inst)| inst.unwrap_or_else(|error| panic!("{assembly}: {error}")));
            Case {
                number,
                assembly: assembly.to_owned(),
                instructions: decoded.collect(),
                entry: (bounds[0] - starts[0]) as u32,
            }
        });
        let cases = cases.collect();
        Self { isa, object, cases }
    }

    /// Runs saved waves, which lie end to end, and gives them back. A fault ends the run early.
    pub fn run(&self, waves: &mut [u32], tier: Tier) -> Result<(), String> {
        let object = CodeObject::parse(&self.object).unwrap();
        let memory = Arc::new(Memory::new());
        let base = Executable::new(memory.clone()).load(&object).unwrap().base;
        // The zeros after the last wave end the kernel's loop.
        memory.allocate_at(SAVED_WAVES, size_of_val(waves) as u64 + 4096, Protection::ReadWrite).unwrap();
        memory.allocate_at(GLOBAL, REGION_BYTES as u64, Protection::ReadWrite).unwrap();
        memory.write(SAVED_WAVES, bytemuck::cast_slice(waves)).unwrap();

        let lanes = self.isa.wave_size().lanes();
        let descriptor = object.kernel("run").unwrap().descriptor_address;
        let mut dispatch = Dispatch::new(base + descriptor, [lanes, 1, 1], [lanes as u16, 1, 1]);
        (dispatch.lds_size, dispatch.scratch_size) = (REGION_BYTES as u32, SCRATCH_BYTES as u32);
        let mut target = Target::new(self.isa.chip());
        if self.isa.chip().supports_sramecc() {
            target = target.with_sramecc(if self.isa.chip().is_gfx94x() { Setting::On } else { Setting::Off });
        }
        let device = Device::new(target, memory.clone(), on_tier(tier, 0)).unwrap();
        let mut execution = device.start(&dispatch).unwrap();
        let outcome = execution.run(&());
        assert_eq!(execution.stats().instructions_in(tier), execution.stats().wave_instructions);
        memory.read(SAVED_WAVES, bytemuck::cast_slice_mut(waves)).unwrap();
        outcome.map(drop).map_err(|fault| fault.to_string())
    }
}

fn assembler(isa: Isa) -> Command {
    let mut command = llvm("llvm-mc");
    command.args(["-triple=amdgcn-amd-amdhsa", &format!("-mcpu={}", isa.chip().name())]);
    command.arg(format!("-mattr=+wavefrontsize{}", isa.wave_size().lanes()));
    command.args((isa.chip().generation() >= Generation::Gfx11).then_some("-mattr=+real-true16"));
    command
}

fn link(isa: Isa, source: String) -> Vec<u8> {
    let directory = tempfile::tempdir().unwrap();
    let [relocatable, linked] = ["cases.o", "cases.hsaco"].map(|name| directory.path().join(name));
    assembler(isa).args(["--filetype=obj", "-o"]).arg(&relocatable).feed(source).bytes();
    llvm("ld.lld").arg("-shared").arg(&relocatable).arg("-o").arg(&linked).bytes();
    std::fs::read(linked).unwrap()
}

/// The kernel's own code. It keeps to the registers from `s32` and `v128` on.
fn driver(isa: Isa) -> String {
    let (chip, lanes) = (isa.chip(), isa.wave_size().lanes());
    let (mov_mask, exec) = if lanes == 64 { ("s_mov_b64", "exec") } else { ("s_mov_b32", "exec_lo") };
    let saved_exec = if lanes == 64 { "s[40:41]" } else { "s40" };
    let (mut descriptor, mut set_up_scratch) = (String::new(), "");
    if chip.has_architected_flat_scratch() {
        descriptor += ".amdhsa_enable_private_segment 1\n";
    } else {
        descriptor += ".amdhsa_user_sgpr_flat_scratch_init 1\n.amdhsa_system_sgpr_private_segment_wavefront_offset 1\n";
        set_up_scratch = if chip.generation() == Generation::Gfx9 {
            "s_add_u32 flat_scratch_lo, s0, s2\ns_addc_u32 flat_scratch_hi, s1, 0"
        } else {
            "s_add_u32 s0, s0, s2\ns_addc_u32 s1, s1, 0
             s_setreg_b32 hwreg(HW_REG_FLAT_SCR_LO), s0\ns_setreg_b32 hwreg(HW_REG_FLAT_SCR_HI), s1"
        };
    }
    if chip.has_unified_vgprs() {
        descriptor += ".amdhsa_accum_offset 136\n";
    }
    let scalars = ["exec_lo", if lanes == 64 { "exec_hi" } else { "0" }, "vcc_lo", "vcc_hi", "m0"];
    let keep_scalars = lines(scalars.iter().zip(40..), |(name, register)| format!("s_mov_b32 s{register}, {name}"));
    let gather_scalars = lines((36..48).chain(0..20).enumerate(), |(lane, register)| {
        format!("v_writelane_b32 v132, s{register}, {lane}")
    });
    let [load, store] = [true, false].map(|loading| transfer(isa, loading));
    format!(
        ".rodata
        .p2align 6
        .amdhsa_kernel run
        .amdhsa_next_free_vgpr 200
        .amdhsa_next_free_sgpr 64
        .amdhsa_system_sgpr_workgroup_id_x 0
        .amdhsa_group_segment_fixed_size {REGION_BYTES}
        .amdhsa_private_segment_fixed_size {SCRATCH_BYTES}
        {descriptor}
        .end_amdhsa_kernel
        .text
        .p2align 8
        run:
        {set_up_scratch}
        v_lshlrev_b32 v128, 2, v0
        v_lshlrev_b32 v129, 4, v0
        v_lshlrev_b32 v130, 5, v0
        v_mov_b32 v131, 0
        s_mov_b32 s32, 0
        s_mov_b32 s33, {saved_high}
        s_getpc_b64 s[48:49]
        .Lhere:
        s_add_u32 s48, s48, .Lcases-.Lhere
        s_addc_u32 s49, s49, 0
        .Lnext:
        s_load_dwordx8 s[36:43], s[32:33], 0
        s_load_dwordx4 s[44:47], s[32:33], 32
        s_load_dwordx16 s[0:15], s[32:33], 48
        s_load_dwordx4 s[16:19], s[32:33], 112
        s_waitcnt 0
        s_cmp_eq_u32 s47, 0
        s_cbranch_scc0 .Lload
        s_endpgm
        .Lload:
        {load}
        s_add_u32 s50, s48, s36
        s_addc_u32 s51, s49, 0
        s_mov_b64 vcc, s[42:43]
        s_mov_b32 m0, s44
        s_setreg_b32 hwreg(HW_REG_MODE, 0, 24), s46
        {mov_mask} {exec}, {saved_exec}
        s_cmp_lg_u32 s45, 0
        s_swappc_b64 s[52:53], s[50:51]
        s_waitcnt 0
        s_cselect_b32 s45, 1, 0
        {keep_scalars}
        s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 24), 0xf0
        {gather_scalars}
        {mov_mask} {exec}, 0
        s_mov_b32 exec_lo, -1
        global_store_dword v128, v132, s[32:33]
        {mov_mask} {exec}, -1
        {store}
        s_add_u32 s32, s32, s47
        s_branch .Lnext
        .Lcases:
        ",
        saved_high = SAVED_WAVES >> 32,
    )
}

fn lines<T>(items: impl Iterator<Item = T>, line: impl Fn(T) -> String) -> String {
    items.map(|item| line(item) + "\n").collect()
}

/// Moves the vector registers and the memory of the wave's window between their places and the saved wave.
fn transfer(isa: Isa, loading: bool) -> String {
    let seek = |offset: usize| format!("s_add_u32 s34, s32, {offset}\n");
    let either_way = |from_saved: [String; 2], to_saved: [String; 2]| {
        if loading { from_saved } else { to_saved }.join("\ns_waitcnt 0\n")
    };
    let row = |row: usize| {
        let (vgpr, agpr) = if row < 128 { (row, None) } else { (132, Some(row - 128)) };
        let through = |text: &str| agpr.map_or(String::new(), |agpr| text.replace('#', &agpr.to_string()));
        seek(saved::row_offset(row))
            + &either_way(
                [format!("global_load_dword v{vgpr}, v128, s[34:35]"), through("v_accvgpr_write_b32 a#, v132")],
                [through("v_accvgpr_read_b32 v132, a#"), format!("global_store_dword v128, v{vgpr}, s[34:35]")],
            )
    };
    let copy = |offset: usize, index: &str, read: String, write: String| {
        let saved_read = format!("global_load_dwordx4 v[132:135], {index}, s[34:35]");
        seek(saved::row_offset(16) + offset)
            + &either_way([saved_read, write], [read, format!("global_store_dwordx4 {index}, v[132:135], s[34:35]")])
    };
    let chunks = || (0..REGION_BYTES).step_by(isa.wave_size().lanes() as usize * 16);
    let global = lines(chunks(), |at| {
        let address = GLOBAL + at as u64;
        let (read, write) =
            ("global_load_dwordx4 v[132:135], v129, s[56:57]", "global_store_dwordx4 v129, v[132:135], s[56:57]");
        format!("s_mov_b32 s56, {}\ns_mov_b32 s57, {}\n", address as u32, address >> 32)
            + &copy(at, "v129", read.into(), write.into())
    });
    let lds = lines(chunks(), |at| {
        copy(
            REGION_BYTES + at,
            "v129",
            format!("ds_read_b128 v[132:135], v129 offset:{at}"),
            format!("ds_write_b128 v129, v[132:135] offset:{at}"),
        )
    });
    let scratch = lines((0..SCRATCH_BYTES).step_by(16), |at| {
        let read = format!("scratch_load_dwordx4 v[132:135], v131, off offset:{at}");
        copy(2 * REGION_BYTES + at, "v130", read, format!("scratch_store_dwordx4 v131, v[132:135], off offset:{at}"))
    });
    let (narrow, wide) = (lines(0..16, row), lines(16..if isa.chip().has_agprs() { 192 } else { 128 }, row));
    format!(
        "s_mov_b32 s35, s33\n{narrow}
        s_cmp_eq_u32 s37, 1\ns_cbranch_scc0 1f\n{wide}1:
        s_cmp_eq_u32 s37, 2\ns_cbranch_scc0 2f\n{global}{lds}{scratch}2:"
    )
}
