//! Compiled kernels that use MFMA, WMMA, DPP, 8-bit floats and their kin, against plain loops built for the host.

use std::process::Command;
use std::sync::Arc;

use wavetap_emu::{Device, Dispatch, Executable, Memory, Options, Protection};
use wavetap_object::CodeObject;
use wavetap_testkit::{Compile, Run};

const SOURCE: &str = include_str!("kernels.c");

/// Each chip and wave size, with how many of the kernels it can build.
const TARGETS: [(&str, u32, usize); 11] = [
    ("gfx900", 64, 3),
    ("gfx906", 64, 4),
    ("gfx908", 64, 6),
    ("gfx90a", 64, 7),
    ("gfx942", 64, 11),
    ("gfx950", 64, 12),
    ("gfx1030", 32, 5),
    ("gfx1100", 32, 7),
    ("gfx1151", 64, 6),
    ("gfx1200", 32, 8),
    ("gfx1201", 64, 7),
];

#[test]
fn kernels_agree_with_the_host() {
    let host = Compile::c(SOURCE).flags(["-O1", "-ffp-contract=off", "-lm"]).path();
    let mut failures = Vec::new();
    for (chip, lanes, count) in TARGETS {
        let ask = |what: &str| Command::new(&host).args([chip, &lanes.to_string(), what]).bytes();
        let flags = ["-O2", "-ffp-contract=off", &format!("-DLANES={lanes}")];
        let bytes = Compile::c(SOURCE).gpu(chip).wave_size(lanes).flags(flags).bytes();
        let (object, inputs) = (CodeObject::parse(&bytes).unwrap(), ask("inputs"));
        let kernels = object.kernels().unwrap();
        assert_eq!(kernels.len(), count, "{chip}");
        for kernel in kernels {
            let expected = ask(&kernel.name);
            assert!(expected.iter().any(|&byte| byte != 0), "the host does not know {}", &kernel.name);
            let actual = run(&object, kernel.descriptor_address, lanes, &inputs, expected.len());
            let [expected, actual] = [expected, actual].map(|bytes| bytemuck::pod_collect_to_vec::<u8, f32>(&bytes));
            let differs = |(a, b): (&f32, &f32)| a.to_bits() != b.to_bits() && !(a.is_nan() && b.is_nan());
            if let Some(at) = expected.iter().zip(&actual).position(differs) {
                let (name, row, lane) = (&kernel.name, at / 64, at % 64);
                failures.push(format!("{chip} {name}: [{row}][{lane}] is {:?}, not {:?}", actual[at], expected[at]));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn run(object: &CodeObject, descriptor: u64, lanes: u32, inputs: &[u8], output_size: usize) -> Vec<u8> {
    let memory = Arc::new(Memory::new());
    let base = Executable::new(memory.clone()).load(object).unwrap().base;
    let buffer = |contents: &[u8]| {
        let address = memory.allocate(contents.len() as u64, Protection::ReadWrite).unwrap();
        memory.write(address, contents).unwrap();
        address
    };
    let mut output = vec![0; output_size];
    let mut arguments = [0u64; 64];
    (arguments[0], arguments[1]) = (buffer(inputs), buffer(&output));
    let mut dispatch = Dispatch::new(base + descriptor, [lanes, 1, 1], [lanes as u16, 1, 1]);
    (dispatch.kernarg, dispatch.scratch_size) = (buffer(bytemuck::bytes_of(&arguments)), 1024);
    let mut options = Options::default();
    options.strict = true;
    let device = Device::new(object.target(), memory.clone(), options).unwrap();
    device.start(&dispatch).unwrap().run(&()).unwrap_or_else(|fault| panic!("{}: {fault}", object.target()));
    memory.read(arguments[1], &mut output).unwrap();
    output
}
