//! Faults, watchpoints and arithmetic exceptions.

use wavetap_emu::debug::{Control, Register, Stop, Watchpoint};
use wavetap_emu::{FaultKind, Protection};

use super::{debugged, gpus, resume_all, settle, text_at, wave};

const SOURCE: &str = r#"
  #ifdef __GFX9__
  #define LOAD_64 "global_load_dwordx2"
  #else
  #define LOAD_64 "global_load_b64"
  #endif
  KERNEL put(u32 *good, u32 *bad) { *(GROUP == 1 ? bad : good) = 5; }
  KERNEL chase(u64 *good, u64 *bad) {
    u64 both = (u64)(ITEM == 63 ? bad : good), one = both;
    __asm__ volatile(LOAD_64 " %0, %0, off\n s_waitcnt 0" : "+v"(both));
    __atomic_fetch_add((u64 *)one + 1, both, __ATOMIC_RELAXED);
  }
  KERNEL illegal(void) { __asm__ volatile(".long 0xffffffff"); }
  KERNEL fail(void) { __builtin_trap(); }
  KERNEL touch(u32 *restrict out, const u32 *restrict in) {
    out[ITEM] = in[100];
    __atomic_fetch_add(out + 64, 1, __ATOMIC_RELAXED);
  }
  #define BINARY(name, type, expression) KERNEL name(type *io) { type a = io[ITEM], b = io[ITEM + 1]; *io = expression; }
  BINARY(add, float, a + b)
  BINARY(multiply, float, a * b)
  BINARY(divide, float, a / b)
  BINARY(root, float, __builtin_amdgcn_sqrtf(a))
  BINARY(multiply64, double, a * b)
  BINARY(divide64, double, a / b)
  KERNEL enable_and_divide(float *io) {
    __asm__ volatile("s_setreg_imm32_b32 hwreg(1, 14, 1), 1" ::: "memory");
    *io = io[ITEM] / io[ITEM + 1];
  }
  BINARY(quotient, u32, a / b)"#;

#[test]
fn a_fault_stops_its_wave_alone_and_is_tried_again() {
    const LATE: u64 = 0x5000_0000;
    for gpu in gpus(SOURCE) {
        let good = gpu.buffer(1);
        let mut execution = debugged(&gpu, &gpu.dispatch("put", 3, 1, &[good, LATE]), Control::default());
        assert_eq!(settle(&mut execution), [Some(Stop::MemoryViolation)]);
        assert_eq!(gpu.read(good, 1), [5]);
        let stopped = wave(&mut execution, 1, 0);
        assert!(text_at(&gpu, stopped, stopped.pc()).contains("_store_"));
        assert!(matches!(stopped.fault().unwrap().kind, FaultKind::Memory { address: LATE, .. }));
        assert_eq!(stopped.register(Register::TrapStatus), 1 << 8 | 1 << 28);

        gpu.memory.allocate_at(LATE, 4, Protection::ReadWrite).unwrap();
        resume_all(&mut execution);
        assert_eq!(settle(&mut execution), []);
        assert_eq!(gpu.read(LATE, 1), [5]);

        let cases = [("put", Stop::AddressError), ("illegal", Stop::IllegalInstruction), ("fail", Stop::Trap(2))];
        for (kernel, stop) in cases {
            let mut execution = debugged(&gpu, &gpu.dispatch(kernel, 2, 1, &[good, 1 << 60]), Control::default());
            assert_eq!(settle(&mut execution).pop(), Some(Some(stop)));
        }
    }
}

#[test]
fn an_instruction_that_faults_in_its_last_lane_has_done_nothing() {
    const LATE: u64 = 0x5000_0000;
    for gpu in gpus(SOURCE) {
        let good = gpu.buffer(4);
        gpu.memory.write(good, &[3]).unwrap();
        let mut execution = debugged(&gpu, &gpu.dispatch("chase", 1, 64, &[good, LATE]), Control::default());
        for word in [LATE, LATE + 8] {
            assert_eq!(settle(&mut execution), [Some(Stop::MemoryViolation)]);
            gpu.memory.allocate_at(word, 8, Protection::ReadWrite).unwrap();
            resume_all(&mut execution);
        }
        assert_eq!(settle(&mut execution), []);
        assert_eq!(gpu.read(good, 4), [3, 0, 3 * 63, 0]);
    }
}

#[test]
fn a_watchpoint_stops_a_wave_after_the_access() {
    for gpu in gpus(SOURCE) {
        let (out, input) = (gpu.buffer(128), gpu.buffer(128));
        gpu.memory.write(input + 400, &[9]).unwrap();
        let watch = |start, [loads, stores, atomics]: [bool; 3]| {
            Some(Watchpoint { range: start..start + 1, loads, stores, atomics })
        };
        let mut control = Control::default();
        control.watchpoints = [
            watch(out + 4 * 31 + 3, [false, true, false]),
            watch(input + 400, [true, false, false]),
            watch(out + 4 * 64, [false, false, true]),
            watch(out + 4 * 32, [true; 3]),
        ];
        let mut execution = debugged(&gpu, &gpu.dispatch("touch", 1, 32, &[out, input]), control);
        let mut seen = Vec::new();
        while let [Some(Stop::Watchpoints(hits))] = settle(&mut execution)[..] {
            seen.push((hits, gpu.read(out + 4 * 31, 1)[0], gpu.read(out + 4 * 64, 1)[0]));
            resume_all(&mut execution);
        }
        assert_eq!(seen, [(0b10, 0, 0), (0b1, 9, 0), (0b100, 9, 32)]);
    }
}

/// The expected flags are those of IEEE 754, section 7.
#[test]
fn enabled_arithmetic_exceptions_stop_a_wave() {
    let [invalid, denormal, by_zero, overflow, underflow, inexact, integer] = std::array::from_fn(|bit| 1u8 << bit);
    let serious = invalid | by_zero | overflow | integer;
    let singles = |a: f32, b: f32| [a.to_le_bytes(), b.to_le_bytes()].concat();
    let doubles = |a: f64, b: f64| [a.to_le_bytes(), b.to_le_bytes()].concat();
    let cases = [
        ("add", singles(1.0, 2.0), 0x7f, 0),
        ("add", singles(1.0, -1.0), 0x7f, 0),
        ("add", singles(1.0, 1e-10), 0x7f, inexact),
        ("add", singles(f32::INFINITY, 1.0), 0x7f, 0),
        ("add", singles(f32::NAN, 1.0), 0x7f, 0),
        ("add", singles(f32::from_bits(0x7f80_0001), 1.0), 0x7f, invalid),
        ("add", singles(f32::INFINITY, f32::NEG_INFINITY), 0x7f, invalid),
        ("add", singles(1e-40, 1e-40), 0x7f, denormal),
        ("multiply", singles(1e30, 1e30), 0x7f, overflow | inexact),
        ("multiply", singles(1e30, 1e30), invalid, 0),
        ("multiply", singles(1e-30, 1e-30), 0x7f, underflow | inexact),
        ("multiply", singles(0.0, f32::INFINITY), 0x7f, invalid),
        ("multiply64", doubles(1e300, 1e300), serious, overflow),
        ("root", singles(-1.0, 0.0), serious, invalid),
        ("divide", singles(1.0, 3.0), serious, 0),
        ("divide", singles(0.0, 3.0), serious, 0),
        ("divide", singles(1.0, 0.0), serious, by_zero),
        ("divide", singles(0.0, 0.0), serious, invalid),
        ("divide64", doubles(-2.0, 0.0), serious, by_zero),
        ("quotient", [7u32, 2].map(u32::to_le_bytes).concat(), serious, 0),
        ("quotient", [7u32, 0].map(u32::to_le_bytes).concat(), serious, integer),
    ];
    for gpu in gpus(SOURCE) {
        for (kernel, operands, enabled, raised) in &cases {
            let io = gpu.buffer(4);
            gpu.memory.write(io, operands).unwrap();
            let mut control = Control::default();
            control.exceptions = *enabled;
            let stops = settle(&mut debugged(&gpu, &gpu.dispatch(kernel, 1, 1, &[io]), control));
            let expected = Vec::from_iter((*raised != 0).then_some(Some(Stop::Arithmetic(*raised))));
            assert_eq!(stops, expected, "{kernel} of {operands:x?} on {}", gpu.device.target());
        }
    }
}

/// Bit 14 of MODE enables the exception for a division by zero. RDNA 4 has moved it to TRAP_CTRL.
#[test]
fn a_kernel_enables_an_exception_through_mode_only_before_gfx12() {
    for (gpu, stops) in gpus(SOURCE).into_iter().zip([true, true, true, false]) {
        let io = gpu.buffer(4);
        gpu.memory.write(io, &1f32.to_le_bytes()).unwrap();
        let mut execution = debugged(&gpu, &gpu.dispatch("enable_and_divide", 1, 1, &[io]), Control::default());
        assert_eq!(settle(&mut execution), Vec::from_iter(stops.then_some(Some(Stop::Arithmetic(1 << 2)))));
    }
}
