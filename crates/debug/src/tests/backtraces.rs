//! Single-steps through programs and records each call, then checks the backtrace against that at every instruction.

use wavetap_isa::{Flow, Reg};
use wavetap_testkit::RandomKernels;

use super::{Fixture, GPUS, build, one_workgroup};
use crate::session::{Inferior, Session, StopReason};
use crate::target::{Register, Signal};

/// The caller's state at a call.
struct Call {
    return_address: u64,
    exec: u64,
    registers: Vec<(Reg, Vec<u8>)>,
}

impl Call {
    /// The call that the wave's next instruction makes, if it makes one.
    fn ahead(fixture: &Fixture) -> Option<Self> {
        let (wave, image) = (&fixture.wave, fixture.program.image_at(fixture.wave.pc).unwrap());
        let code = image.object().unwrap().bytes_at(wave.pc - image.base()).unwrap();
        let inst = wave.isa().unwrap().decode(code).unwrap();
        matches!(inst.flow(), Flow::Call | Flow::IndirectCall).then_some(())?;
        let saved = |register: Register| {
            let reg = match register {
                Register::Scalar(number @ (0..30 | 32..48)) => Reg::Sgpr(number),
                Register::Vector(number @ (0..8 | 40..48)) => Reg::Vgpr(number),
                _ => return None,
            };
            Some((reg, fixture.target.register(wave.id, &register).unwrap()))
        };
        let registers = fixture.target.registers(wave.id).unwrap().into_iter().filter_map(saved).collect();
        Some(Self { return_address: wave.pc + inst.size() as u64, exec: wave.exec, registers })
    }
}

/// Checks the backtrace at each of up to `most_steps` instructions. Returns the depth of the deepest call.
fn check_unwinding(mut fixture: Fixture, what: &str, most_steps: usize) -> usize {
    let (mut calls, mut deepest) = (Vec::<Call>::new(), 0);
    for step in 0..most_steps {
        calls.pop_if(|call| call.return_address == fixture.wave.pc);
        deepest = deepest.max(calls.len());
        let callers: Vec<_> = fixture.frames().into_iter().filter(|frame| !frame.is_inlined).skip(1).collect();
        let context = || format!("{what} at {}", fixture.describe_pc());
        let expected: Vec<_> = calls.iter().rev().map(|call| (call.return_address, Some(call.exec))).collect();
        let found: Vec<_> = callers.iter().map(|frame| (frame.pc, fixture.scope(frame, 0).active_lanes())).collect();
        assert!(found == expected, "{}: {found:x?} is not {expected:x?}", context());

        // Every register that the unwinder recovers must be right, and it must always recover the stack and frame
        // pointers.
        let lane = step % fixture.wave.size.lanes() as usize;
        for (frame, call) in callers.iter().zip(calls.iter().rev()) {
            for (reg, bytes) in &call.registers {
                let Some(storage) = frame.physical.register(&*fixture.target, *reg, lane as u32) else {
                    assert!(!matches!(reg, Reg::Sgpr(32 | 33)), "{}: {reg} is lost", context());
                    continue;
                };
                let expected = u32::from_le_bytes(bytes.as_chunks().0[if reg.is_vector() { lane } else { 0 }]);
                assert_eq!(storage.word(&*fixture.target).unwrap(), expected, "{}: {reg} in lane {lane}", context());
            }
        }
        calls.extend(Call::ahead(&fixture));
        if !fixture.step() {
            break;
        }
    }
    deepest
}

fn check_calls(compiler: &str, gpus: &[(&str, u32)]) {
    for (&gpu, level) in gpus.iter().flat_map(|gpu| [(gpu, "-O0"), (gpu, "-O2")]) {
        let code = build("calls.c", include_str!("programs/calls.c"), gpu, level).compiler(compiler);
        let fixture = Fixture::start(&code.bytes(), "kernel", gpu.1 - 1, &["out:-:i32x64"]);
        assert!(check_unwinding(fixture, &format!("{}", code.path().display()), usize::MAX) >= 4);
    }
}

#[test]
fn callers_and_their_registers_are_right_at_every_instruction() {
    check_calls("clang-22", &GPUS);
}

#[test]
fn callers_and_their_registers_are_right_in_code_from_clang_19() {
    check_calls("clang-19", &[GPUS[0], GPUS[2]]);
}

fn check_random_kernels(seeds: std::ops::Range<u64>, gpus: &[(&str, u32)], levels: &[&str]) {
    let (kernels, directory) = (RandomKernels::new(seeds), tempfile::tempdir().unwrap());
    let arguments = RandomKernels::launch_arguments("", &directory.path().join("result"));
    let arguments: Vec<_> = arguments.iter().map(String::as_str).filter(|it| !it.starts_with("--")).collect();
    for (&(gpu, lanes), level) in gpus.iter().flat_map(|gpu| levels.iter().map(move |level| (gpu, level))) {
        let code = kernels.compile().gpu(gpu).wave_size(lanes).flags([level]);
        let check_one = |name: String| {
            let fixture = Fixture::start(&code.bytes(), &name, lanes, &arguments);
            check_unwinding(fixture, &format!("{name} of {}", code.path().display()), 20_000)
        };
        assert!(kernels.names().map(check_one).max() > Some(0));
    }
}

#[test]
fn callers_and_their_registers_are_right_in_random_kernels() {
    check_random_kernels(0..3, &[GPUS[0], GPUS[2]], &["-O2"]);
}

#[test]
#[ignore = "takes minutes"]
fn callers_and_their_registers_are_right_in_many_random_kernels() {
    check_random_kernels(100..120, &GPUS, &["-O0", "-O1", "-O2"]);
}

#[test]
fn a_damaged_return_address_ends_the_backtrace() {
    let code = build("calls.c", include_str!("programs/calls.c"), GPUS[0], "-O2").bytes();
    let mut fixture = Fixture::start(&code, "kernel", 4, &["out:-:i32x64"]);
    fixture.run_to("leaf");
    fixture.print(0, 1, "$s31 = 0, $s30 = 0x1234");
    let found = crate::stack::backtrace(&fixture.program, &*fixture.target, &fixture.wave, fixture.wave.pc, usize::MAX);
    assert_eq!(found.frames.len(), 1);
    assert_eq!(found.unwind_error.unwrap(), "the return address 0x1234 follows no call (corrupt stack?)");
}

#[test]
fn a_wave_that_has_aborted_is_at_its_trap() {
    let source = include_str!("programs/calls.c");
    let line_of = |text| source.lines().position(|line| line.contains(text)).unwrap() as u32 + 1;
    let expected = [("fail", "__builtin_trap"), ("check", "fail();"), ("kernel", "check(item)")];
    for (gpu, level) in [(GPUS[0], "-O0"), (GPUS[0], "-O2"), (GPUS[2], "-O2")] {
        let run = one_workgroup(&build("calls.c", source, gpu, level).bytes(), "kernel", 8, &["out:-:i32x64"], 0);
        let mut session = Session::new(Inferior::Kernel(run.into()), Box::new(|_| ()));
        session.start(None).unwrap();
        assert!(matches!(session.resume().unwrap(), StopReason::Signal { signal: Signal::ABRT, .. }));
        let frames = session.backtrace(session.focus().unwrap().thread, usize::MAX).unwrap().frames;
        let found: Vec<_> = frames.into_iter().map(|it| (it.function.unwrap(), it.line.unwrap().number)).collect();
        assert_eq!(found, expected.map(|(function, text)| (function.to_owned(), line_of(text))), "{gpu:?} {level}");
    }
}
