//! Points, arguments and results.

use std::fs;
use std::path::Path;

use wavetap_testkit::{Run, llvm};

use crate::assembly::Handwritten;
use crate::support::{Scratch, json_lines};
use crate::{GPUS, Gpu, compile, numbers};

/// Records four values for each lane that calls it.
const RECORDER: &str = "unsigned count; unsigned long records[4096][4];
    static void put(unsigned long a, unsigned long b, unsigned long c, unsigned long d) {
        unsigned long *record = records[__atomic_fetch_add(&count, 1, __ATOMIC_RELAXED)];
        record[0] = a, record[1] = b, record[2] = c, record[3] = d;
    }
    void note(unsigned site) { put(site, ID, 0, 0); }
    void four(unsigned long a, unsigned long b, unsigned c, unsigned d) { put(a, b, c, d); }
    void access(unsigned long address, unsigned size, unsigned site, unsigned datum) { put(address, size | (long)datum << 32, site, ID); }
    void place(void) {
        put(ID | __builtin_amdgcn_workitem_id_y() << 8 | __builtin_amdgcn_workitem_id_z() << 16,
            __builtin_amdgcn_workgroup_id_x() | __builtin_amdgcn_workgroup_id_y() << 8 | __builtin_amdgcn_workgroup_id_z() << 16,
            __builtin_amdgcn_workgroup_size_x() | __builtin_amdgcn_workgroup_size_y() << 8 | __builtin_amdgcn_workgroup_size_z() << 16,
#ifndef OLD
            ((unsigned __attribute__((address_space(4))) *)__builtin_amdgcn_implicitarg_ptr())[1]
#else
            __builtin_amdgcn_grid_size_y() / __builtin_amdgcn_workgroup_size_y()
#endif
        );
    }";

struct Recording {
    records: Vec<[u64; 4]>,
    sites: Vec<serde_json::Value>,
    printed: Vec<u64>,
}

/// Launches `kernel` with `options`, in which `probe` is the file of the recorder.
fn record(kernel: &Path, recorder: &Path, options: &str) -> Recording {
    let scratch = Scratch::new();
    fs::copy(recorder, scratch.path("probe")).unwrap();
    let common = "launch --strict --threads 1 --sites sites --dump count:count --dump records:records";
    let printed = scratch.wavetap(common).arg(kernel).args(options.split_whitespace()).text();
    let [count, records] = ["count", "records"].map(|name| fs::read(scratch.path(name)).unwrap());
    let words: Vec<_> = records.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect();
    let records = words.as_chunks().0[..u32::from_le_bytes(count.try_into().unwrap()) as usize].to_vec();
    let sites = json_lines(&fs::read_to_string(scratch.path("sites")).unwrap());
    Recording { records, sites, printed: numbers(&printed) }
}

fn recorder(gpu: Gpu) -> std::path::PathBuf {
    compile(RECORDER, gpu, &[])
}

#[test]
fn the_scc_argument_is_right_even_where_scc_is_dead() {
    // Each call overwrites SCC, and so does computing a buffer's address, which comes first.
    let accesses = "s_cmp_eq_u32 4, 4\nSTORE\nSTORE\ns_cmp_eq_u32 4, 5\nSTORE\nSTORE";
    let resource = "s_mov_b64 s[8:9], 0\ns_mov_b64 s[10:11], 0\ns_mov_b32 s12, 0\ns_nop 4";
    let body = format!("{resource}\n{accesses}\nFINISH").replace("STORE", "buffer_store_dword v0, off, s[8:11], s12");
    for gpu in GPUS {
        let options = "--grid 1 --block 1 out:-:u32x1 --probe probe:four --at mnemonic:buffer_*";
        let arguments = "--arg address --arg u64:0 --arg scc --arg u32:0";
        let recording =
            record(&Handwritten::new(gpu).assemble(&body), &recorder(gpu), &format!("{options} {arguments}"));
        assert_eq!(recording.records.iter().map(|record| record[2]).collect::<Vec<_>>(), [1, 1, 0, 0], "{gpu:?}");
    }
}

#[test]
fn a_probe_gets_its_ids_in_a_kernel_that_does_not_use_them() {
    let source = "KERNEL void k(unsigned *out) { out[ID] = ID; }";
    let packed = |sizes: [u64; 3]| {
        (0..sizes[2])
            .flat_map(move |z| (0..sizes[1]).flat_map(move |y| (0..sizes[0]).map(move |x| x | y << 8 | z << 16)))
    };
    let mut expected: Vec<_> =
        packed([5, 3, 7]).flat_map(|item| packed([2, 3, 2]).map(move |group| [item, group, 0x07_03_05, 3])).collect();
    expected.sort();
    let old: &[&str] = &["-mcode-object-version=4", "-DOLD"];
    let usual = GPUS.map(|gpu| (gpu, &[][..], &[][..]));
    for (gpu, kernel, probe) in
        usual.into_iter().chain([(GPUS[2], old, &[][..]), (GPUS[2], &[][..], old), (GPUS[1], old, &["-O0"][..])])
    {
        let options = "--grid 2,3,2 --block 5,3,7 out:-:u32x5 --probe probe:place --at exit";
        let mut found = record(&compile(source, gpu, kernel), &compile(RECORDER, gpu, probe), options);
        found.records.sort();
        assert!(found.records == expected, "{gpu:?} {kernel:?} {probe:?}: {:x?}", &found.records[..4]);
        assert_eq!(found.printed, [0, 1, 2, 3, 4]);
    }
}

#[test]
fn addresses_sizes_and_loaded_values_follow_the_source() {
    let source = "__attribute__((address_space(3), loader_uninitialized)) unsigned shared[64];
        KERNEL void k(unsigned long *out) {
            volatile unsigned __attribute__((address_space(3))) *lds = shared;
            volatile unsigned __attribute__((address_space(1))) *global = (void __attribute__((address_space(1))) *)(out + 1);
            unsigned own[16];
            volatile unsigned __attribute__((address_space(5))) *stack = (void __attribute__((address_space(5))) *)own;
            lds[ID + 2] = 100 + ID, global[3 * ID + 40] = 200 + ID, stack[ID] = 300 + ID;
            global[ID] = lds[ID + 2] + global[3 * ID + 40] + stack[ID];
            *out = (unsigned long)out;
        }";
    for gpu in GPUS {
        let options = "--grid 1 --block 8 out:-:u64x40 --probe probe:access --at memory --after --arg address --arg size --arg site --arg dst:32";
        let Recording { records, sites, printed } = record(&compile(source, gpu, &[]), &recorder(gpu), options);
        let of = |spaces: &[&str]| -> Vec<_> {
            let is_wanted =
                |record: &&[u64; 4]| spaces.iter().any(|space| sites[record[2] as usize]["space"] == *space);
            records.iter().filter(is_wanted).map(|record| (record[3], record[0], record[1])).collect()
        };
        let expected = |first: u64, stride: u64, value: u64| {
            Vec::from_iter((0..8).map(|id| (id, first + stride * id, 4 | (value + id) << 32)))
        };
        assert_eq!(of(&["lds"]), expected(8, 4, 100), "{gpu:?}");
        assert_eq!(of(&["global"]), expected(printed[0] + 8 + 160, 12, 200), "{gpu:?}");
        let private = of(&["scratch", "buffer"]);
        assert!(private[0].1 < 32 && private == expected(private[0].1, 4, 300), "{gpu:?}: {private:?}");
        assert!(sites.iter().all(|site| site["direction"] == "load"), "only loads have a dst");
    }
}

#[test]
fn each_address_of_a_paired_lds_access_has_its_own_call() {
    let source = "__attribute__((address_space(3), loader_uninitialized)) unsigned shared[64];
        KERNEL void k(unsigned *out) {
            shared[ID + 1] = 70, shared[ID + 9] = 80;
            __asm__ volatile(\"\" ::: \"memory\");
            *out = shared[ID + 1] * shared[ID + 9];
        }";
    let call = |point: &str, datum: &str| {
        format!("--probe probe:access --at {point} --arg address --arg size --arg site --arg {datum}")
    };
    let calls = [call("mnemonic:ds_write2*", "data"), call("mnemonic:ds_read2* --after", "dst")].join(" ");
    let found =
        record(&compile(source, GPUS[2], &[]), &recorder(GPUS[2]), &format!("--grid 1 --block 1 out:-:u32x1 {calls}"));
    let seen = Vec::from_iter(found.records.iter().map(|record| (record[0], record[1] >> 32, record[2])));
    assert_eq!((seen, found.printed), (vec![(4, 70, 0), (36, 80, 0), (4, 70, 1), (36, 80, 1)], vec![5600]));
}

/// Each of these accesses reaches the start of the kernel's arguments, as the plain scalar load after it does.
#[test]
fn scaled_offsets_and_lane_numbers_count_in_an_address() {
    let scaled = "s_sub_u32 s8, s0, 128\ns_subb_u32 s9, s1, 0\ns_mov_b32 s10, 2\ns_scratch_load_dword s12, s[8:9], s10";
    let by_lane = "global_load_dword_addtid v2, s[0:1]";
    for (gpu, access, lane_stride) in [(("gfx900", 64), scaled, 0), (("gfx1030", 32), by_lane, 4)] {
        let kernel = Handwritten::new(gpu).assemble(&format!("{access}\ns_waitcnt 0\nFINISH"));
        let options = "--grid 1 --block 2 out:-:u32x2 --probe probe:access --at mnemonic:*load*";
        let arguments = "--arg address --arg size --arg site --arg u32:0";
        let found = record(&kernel, &recorder(gpu), &format!("{options} {arguments}"));
        let [first, second, plain, _] = found.records[..] else { panic!("{:x?}", found.records) };
        assert_eq!([first[0], second[0]], [plain[0], plain[0] + lane_stride], "{access}");
    }
}

#[test]
fn a_half_of_a_dual_instruction_is_found_by_its_plain_name() {
    let body = "v_dual_mov_b32 v2, 5 :: v_dual_add_nc_u32 v1, 7, v0\nFINISH";
    let kernel = crate::assembly::Handwritten::new(GPUS[7]).assemble(body);
    let options = "--grid 1 --block 2 out:-:u32x2 --probe probe:note --at mnemonic:v_add_nc_u32* --after --arg dst";
    assert_eq!(record(&kernel, &recorder(GPUS[7]), options).records, [[7, 0, 0, 0], [8, 1, 0, 0]]);
}

#[test]
fn constants_registers_and_the_program_counter_reach_the_probe() {
    let source = "KERNEL void k(unsigned *out) {
        unsigned x = ID * 3;
        if (ID % 2) __asm__ volatile(\"v_mov_b32 v9, %0\\ns_mov_b32 s9, 77\\nv_bfrev_b32 %0, %0\" : \"+v\"(x) :: \"v9\", \"s9\");
        out[ID] = x; }";
    for gpu in [GPUS[1], GPUS[7]] {
        let kernel = compile(source, gpu, &[]);
        let listing = llvm("llvm-objdump").arg("-d").arg(&kernel).text();
        let line = listing.lines().find(|line| line.contains("v_bfrev_b32")).unwrap();
        let address = u64::from_str_radix(line.split("// ").nth(1).unwrap().split(':').next().unwrap(), 16).unwrap();
        let options = format!(
            "--grid 1 --block 4 out:-:u32x4 --probe probe:four --at {address:#x} --arg pc --arg exec --arg v9 --arg s9
            --probe probe:four --at mnemonic:v_bfrev_b32 --after --arg i64:-2 --arg f64:1 --arg src0 --arg dst"
        );
        let found = record(&kernel, &recorder(gpu), &options);
        let before = [3, 9].map(|x| [address, 0b1010, x, 77]);
        let after = [3u32, 9].map(|x| [-2i64 as u64, 1f64.to_bits(), x.into(), x.reverse_bits().into()]);
        assert_eq!(found.records, [before, after].concat(), "{gpu:?}");
        assert_eq!(found.sites[1]["address"], address);
    }
}

#[test]
fn each_kind_of_point_matches_its_instructions() {
    let source = "__attribute__((noinline)) unsigned step(unsigned x) {
            return x * 5 + 1;
        }
        KERNEL void k(unsigned *out, int rounds) {
            unsigned x = ID;
            _Pragma(\"nounroll\") for (int i = 0; i < rounds; i++)
                x = step(x);
            out[ID] = x;
        }";
    let gpu = GPUS[3];
    let (kernel, recorder) = (compile(source, gpu, &["-g"]), recorder(gpu));
    let run = |point: &str| {
        let found = record(
            &kernel,
            &recorder,
            &format!("--grid 1 --block 1 out:-:u32x1 i32:3 --probe probe:note --at {point} --arg site"),
        );
        assert_eq!(found.printed, [31], "{point}");
        found.records.iter().map(|record| found.sites[record[0] as usize].clone()).collect::<Vec<_>>()
    };
    let column =
        |point: &str, key: &str| Vec::from_iter(run(point).iter().map(|site| site[key].to_string().replace('"', "")));
    assert_eq!(column("entry", "function"), ["k"]);
    assert_eq!(column("exit", "instruction"), ["s_endpgm"]);
    assert_eq!(column("function", "function"), ["k", "step", "step", "step"]);
    assert_eq!(column("function --after", "function"), ["step", "step", "step", "k"]);
    assert_eq!(column("call --after", "line"), ["7"; 3]);
    assert_eq!(column("source.c:2", "function"), ["step"; 3]);
    assert_eq!(column("mnemonic:*_store_*", "line"), ["8"]);
    assert_eq!(run("block").len(), run("block --after").len());
    assert_eq!(column("instruction", "address").len(), column("instruction --after", "address").len());
}

#[test]
fn a_result_changes_the_output_as_the_same_change_in_the_source_does() {
    let source = "KERNEL void k(unsigned *out, unsigned seed) {
        unsigned x = ID * 5, y = seed;
        __asm__(\"s_brev_b32 %0, %0\" : \"+s\"(y));
        y = CHANGE(y);
        if (ID % 3) { __asm__ volatile(\"v_bfrev_b32 %0, %0\" : \"+v\"(x)); x = CHANGE(x); }
        out[ID] = x + y; }";
    let probe = "unsigned calls; unsigned flip(unsigned x) { __atomic_fetch_add(&calls, 1, __ATOMIC_RELAXED); return x ^ 0x55; }";
    for gpu in GPUS {
        let run = |change: &str, options: &[&str]| {
            let mut command = crate::support::wavetap("launch --strict --grid 1 --block 40");
            command.arg(compile(source, gpu, &[change])).args(["out:-:u32x40", "u32:9"]).args(options).text()
        };
        let flip = format!("--probe={}:flip", compile(probe, gpu, &[]).display());
        let options =
            [&flip, "--at=mnemonic:s_brev_b32", "--at=mnemonic:v_bfrev_b32", "--after", "--arg=dst", "--result=dst"];
        let changed = run("-DCHANGE(x)=(x^0x55)", &[]);
        assert_eq!(run("-DCHANGE(x)=x", &options), changed, "{gpu:?}");
        assert_ne!(run("-DCHANGE(x)=x", &[]), changed);
    }
}

#[test]
fn a_function_of_the_input_can_be_a_probe_and_gets_no_calls_itself() {
    let source = "unsigned total;
        __attribute__((noinline)) void add(unsigned n) { __atomic_fetch_add(&total, n, __ATOMIC_RELAXED); }
        KERNEL void k(void) { add(1); }";
    let mut command = crate::support::wavetap(
        "launch --strict --grid 1 --block 10 --dump total:- --probe add --at function --arg u32:100",
    );
    assert_eq!(numbers(&command.arg(compile(source, GPUS[2], &[])).text()), [1010]);
}
