//! Each bit of a kernel descriptor, against llvm-objdump's reading of it.

use wavetap_isa::{Chip, WaveSize};
use wavetap_object::{Field, KernelDescriptor};
use wavetap_testkit::{Compile, Run, llvm};

/// The assembler's directives that are not simply named after their field.
const DIRECTIVES: [(&str, &str); 19] = [
    ("round_robin_scheduling", "wg_rr_en"),
    ("fp16_overflow", "fp16_ovfl"),
    ("workgroup_processor_mode", "wgp_mode"),
    ("memory_ordered", "mem_ordered"),
    ("forward_progress", "fwd_progress"),
    ("named_barrier_count", "named_bar_cnt"),
    ("next_free_vgpr", "granulated_workitem_vgpr_count"),
    ("next_free_sgpr", "granulated_wavefront_sgpr_count"),
    ("system_sgpr_private_segment_wavefront_offset", "private_segment"),
    ("user_sgpr_kernarg_preload_length", "kernarg_preload_length"),
    ("user_sgpr_kernarg_preload_offset", "kernarg_preload_offset"),
    ("exception_fp_ieee_invalid_op", "exception_fp_invalid_operation"),
    ("exception_fp_denorm_src", "exception_fp_denormal_source"),
    ("exception_fp_ieee_div_zero", "exception_fp_division_by_zero"),
    ("exception_int_div_zero", "exception_int_divide_by_zero"),
    ("exception_fp_ieee_overflow", "exception_fp_overflow"),
    ("exception_fp_ieee_underflow", "exception_fp_underflow"),
    ("exception_fp_ieee_inexact", "exception_fp_inexact"),
    ("user_sgpr_count", "user_sgpr_count"),
];

/// A line of llvm-objdump as the name of a field, without any `enable_`, and a value.
fn setting(line: &str) -> (String, u32) {
    let (name, value) = line.trim().trim_start_matches("; ").split_once(' ').unwrap();
    let name = name.trim_start_matches(".amdhsa_").to_lowercase();
    let plain = ["enable_", "system_", "user_"].iter().fold(&name[..], |name, prefix| name.trim_start_matches(prefix));
    let field = DIRECTIVES.iter().find(|pair| pair.0 == name).map_or(plain, |pair| pair.1);
    (field.to_owned(), value.parse().unwrap())
}

/// The directives for each descriptor; none where llvm-objdump refuses it.
fn decoded_by_llvm(chip: Chip, descriptors: &[KernelDescriptor]) -> Vec<Vec<String>> {
    let define = |(index, descriptor): (usize, &KernelDescriptor)| {
        let bytes = descriptor.to_bytes().map(|byte| byte.to_string()).join(",");
        format!(".type k{index}.kd, @object\n.size k{index}.kd, 64\nk{index}.kd: .byte {bytes}\n")
    };
    let source: String = descriptors.iter().enumerate().map(define).collect();
    let object = Compile::assembly(source).gpu(chip.name()).flags(["-c"]).path();
    let listing = llvm("llvm-objdump").arg("-d").arg(object).text();
    let directives = |block: &str| match block.split_once(".end_amdhsa_kernel") {
        Some((lines, _)) => lines.lines().filter(|line| line.starts_with('\t')).map(str::to_owned).collect(),
        None => Vec::new(),
    };
    listing.split(".kd>:\n").skip(1).map(directives).collect()
}

#[test]
fn each_descriptor_bit_decodes_as_in_llvm_objdump() {
    let mut differences = Vec::new();
    for name in ["gfx803", "gfx900", "gfx90a", "gfx950", "gfx1030", "gfx1100", "gfx1201", "gfx1250"] {
        let chip = Chip::from_name(name).unwrap();
        let mut base = KernelDescriptor::new([0; 64], chip);
        if !chip.supports_wave_size(WaveSize::Wave64) {
            base.set(Field::EnableWavefrontSize32, 1).unwrap();
        }
        let flipped = |bit: usize| {
            let mut bytes = base.to_bytes();
            bytes[bit / 8] ^= 1 << (bit % 8);
            KernelDescriptor::new(bytes, chip)
        };
        let descriptors: Vec<_> = (0..512).map(flipped).chain([base]).collect();
        let decoded = decoded_by_llvm(chip, &descriptors);
        let mut compared = 0;
        for (bit, (descriptor, lines)) in descriptors.iter().zip(&decoded).enumerate() {
            let Some(line) = lines.iter().rfind(|line| !decoded[512].contains(line)) else { continue };
            // llvm-objdump reads these on any chip, though the assembler refuses them.
            if line.contains("kernarg_preload") && !chip.has_kernarg_preload() {
                continue;
            }
            let changed = descriptor.fields().find(|&(field, value)| value != base.get(field));
            let ours = changed.map(|(field, value)| {
                let value = match field {
                    Field::GranulatedWorkitemVgprCount => descriptor.vgprs(),
                    Field::GranulatedWavefrontSgprCount => descriptor.sgprs(),
                    Field::AccumOffset => descriptor.accum_offset().unwrap(),
                    _ => value,
                };
                (field.name().trim_start_matches("enable_").to_owned(), value)
            });
            if ours != Some(setting(line)) {
                differences.push(format!("bit {bit} on {chip} is {ours:?}, not {line}"));
            }
            compared += 1;
        }
        assert!(compared > 130, "llvm-objdump decoded only {compared} bits on {chip}");
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
