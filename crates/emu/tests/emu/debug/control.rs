//! Stopping, stepping, changing and resuming waves.

use std::collections::BTreeSet;

use wavetap_emu::debug::{Control, Register, Stop};
use wavetap_emu::{Host, Outcome, Status};

use super::{debugged, gpus, resume_all, settle, text_at, wave};

const SOURCE: &str = r#"
  KERNEL mark(u32 *out) { __builtin_debugtrap(); out[GROUP * 128 + ITEM] = GROUP + ITEM; }
  KERNEL swap(u32 *out) {
    LDS u32 shared[128];
    shared[ITEM] = ITEM;
    __builtin_debugtrap();
    BARRIER();
    out[ITEM] = shared[127 - ITEM];
  }
  KERNEL spin(u32 *flag, u32 *out) {
    while (!LOAD(flag)) {}
    __builtin_debugtrap();
    out[GROUP] = 1;
  }
  KERNEL registers(u32 *out) {
    u32 scalar, vector;
    __asm__ volatile("s_mov_b32 s20, 1\n v_mov_b32 v9, 2\n s_trap 1\n s_mov_b32 %0, s20\n v_mov_b32 %1, v9"
                     : "=s"(scalar), "=v"(vector) : : "s20", "v9");
    out[ITEM] = scalar + vector;
  }
  KERNEL stack(u32 *out) {
    volatile u32 own[4];
    own[ITEM % 4] = 1000 + ITEM;
    __builtin_debugtrap();
    out[ITEM] = own[ITEM % 4];
  }"#;

struct Impatient;

impl Host for Impatient {
    fn should_pause(&self) -> bool {
        true
    }
}

#[test]
fn a_whole_gpu_stops_together_and_new_waves_can_be_held() {
    for gpu in gpus(SOURCE) {
        let out = gpu.buffer(1500 * 128);
        let mut control = Control::default();
        (control.resident_waves, control.hold_new_waves) = (2000, true);
        let mut execution = debugged(&gpu, &gpu.dispatch("mark", 1500, 128, &[out]), control.clone());
        assert_eq!(settle(&mut execution), []);

        control.hold_new_waves = false;
        execution.debug(Some(control.clone()));
        execution.run(&()).unwrap();
        assert!(execution.is_idle());
        assert_eq!(settle(&mut execution), [Some(Stop::Trap(3)); 2000]);

        // The workgroup that takes a finished one's place also takes its slot.
        let resident = execution.workgroups().count() as u32;
        execution.workgroup(7).unwrap().waves.iter_mut().for_each(|wave| wave.resume(false));
        assert_eq!(settle(&mut execution).len(), 2000);
        assert!(execution.workgroup(7).is_none());
        assert_eq!(execution.workgroups().map(|group| group.slot).collect::<BTreeSet<_>>(), (0..resident).collect());
        assert_eq!(gpu.read(out + 4 * (7 * 128 - 1), 3), [0, 7, 8]);

        execution.debug(None);
        assert_eq!(execution.run(&()).unwrap(), Outcome::Finished);
        assert!(gpu.read(out, 1500 * 128).into_iter().eq((0..1500 * 128).map(|item| item / 128 + item % 128)));
    }
}

#[test]
fn a_step_is_one_instruction_and_waits_at_a_barrier() {
    for gpu in gpus(SOURCE) {
        let out = gpu.buffer(128);
        let mut execution = debugged(&gpu, &gpu.dispatch("swap", 1, 128, &[out]), Control::default());
        settle(&mut execution);
        let mut waits = 0;
        loop {
            let first = wave(&mut execution, 0, 0);
            let (pc, revision) = (first.pc(), first.revision());
            let instruction = gpu.device.instruction_at(pc, first.size()).unwrap();
            first.resume(true);
            settle(&mut execution);
            if instruction.to_string() == "s_endpgm" {
                break;
            }
            if wave(&mut execution, 0, 0).status() == Status::AtBarrier {
                assert!(instruction.to_string().starts_with("s_barrier"));
                assert_eq!(wave(&mut execution, 0, 0).stop(), None);
                waits += 1;
                let group = execution.workgroup(0).unwrap();
                group.lds[4 * 127] = 99;
                group.waves[1..].iter_mut().for_each(|wave| wave.resume(false));
                settle(&mut execution);
            }
            let first = wave(&mut execution, 0, 0);
            assert_eq!((first.stop(), first.pc()), (Some(Stop::Step), pc + instruction.size() as u64));
            assert_ne!(first.revision(), revision);
        }
        assert_eq!((waits, execution.run(&()).unwrap()), (1, Outcome::Finished));
        assert_eq!(gpu.read(out, 3), [99, 126, 125]);
    }
}

#[test]
fn a_running_dispatch_comes_under_a_debugger_and_sees_new_breakpoints() {
    for gpu in gpus(SOURCE) {
        let (flag, out) = (gpu.buffer(1), gpu.buffer(20));
        let mut execution = gpu.device.start(&gpu.dispatch("spin", 20, 32, &[flag, out])).unwrap();
        assert_eq!(execution.run(&Impatient).unwrap(), Outcome::Paused);
        execution.debug(Some(Control::default()));
        // By the end of this the loop has been compiled for the host.
        (0..200).for_each(|_| assert_eq!(execution.run(&Impatient).unwrap(), Outcome::Paused));
        wave(&mut execution, 3, 0).interrupt();

        let spinning = wave(&mut execution, 0, 0);
        let (address, mut original) = (spinning.pc(), [0; 4]);
        let trap: u32 = if gpu.device.target().to_string().contains("gfx9") { 0xbf92_0001 } else { 0xbf90_0001 };
        gpu.memory.read(address, &mut original).unwrap();
        gpu.memory.write(address, &trap.to_le_bytes()).unwrap();
        assert_eq!(text_at(&gpu, spinning, address), "s_trap 1");
        let mut expected = [Some(Stop::Trap(1)); 20];
        expected[3] = Some(Stop::Requested);
        assert_eq!(settle(&mut execution), expected);

        gpu.memory.write(address, &original).unwrap();
        gpu.memory.write(flag, &[1]).unwrap();
        for wave in execution.workgroups().flat_map(|group| group.waves) {
            if wave.stop() == Some(Stop::Trap(1)) {
                assert_eq!(wave.pc(), address + 4);
                wave.set_register(Register::Pc, address);
            }
            wave.resume(false);
        }
        assert_eq!(settle(&mut execution), [Some(Stop::Trap(3)); 20]);
        resume_all(&mut execution);
        assert_eq!(settle(&mut execution), []);
        assert_eq!(gpu.read(out, 20), [1; 20]);
    }
}

#[test]
fn a_wave_goes_on_with_the_registers_that_it_was_given() {
    for gpu in gpus(SOURCE) {
        let out = gpu.buffer(4);
        let mut execution = debugged(&gpu, &gpu.dispatch("registers", 1, 4, &[out]), Control::default());
        assert_eq!(settle(&mut execution), [Some(Stop::Trap(1))]);
        let only = wave(&mut execution, 0, 0);
        assert_eq!((only.register(Register::Sgpr(20)), only.register(Register::Exec)), (1, 0b1111));
        assert_eq!(only.vgpr(9)[..4], [2; 4]);
        only.set_register(Register::Sgpr(20), 100);
        only.set_register(Register::Exec, 0b0111);
        only.vgpr_mut(9)[1] = 30;

        const HALT: u64 = 1 << 13;
        only.set_register(Register::Status, only.register(Register::Status) | HALT);
        only.resume(false);
        assert_eq!(settle(&mut execution), [None]);
        let only = wave(&mut execution, 0, 0);
        only.set_register(Register::Status, only.register(Register::Status) & !HALT);
        assert_eq!(settle(&mut execution), []);
        assert_eq!(gpu.read(out, 4), [102, 130, 102, 0]);
    }
}

/// The bits are those of the MODE tables in the manuals.
#[test]
fn a_debugger_can_set_only_the_mode_bits_that_the_chip_has() {
    const ROUNDING: u64 = 0xf;
    const LOD_CLAMPED: u64 = 1 << 10;
    const VSKIP: u64 = 1 << 28;
    const ALL: u64 = ROUNDING | LOD_CLAMPED | VSKIP;
    for (gpu, expected) in gpus(SOURCE).iter().zip([ALL, ALL, ROUNDING | LOD_CLAMPED, ROUNDING]) {
        let mut execution = debugged(gpu, &gpu.dispatch("registers", 1, 4, &[gpu.buffer(4)]), Control::default());
        settle(&mut execution);
        let only = wave(&mut execution, 0, 0);
        only.set_register(Register::Mode, ALL);
        assert_eq!(only.register(Register::Mode) & ALL, expected, "{}", gpu.device.target());
    }
}

#[test]
fn scratch_can_be_changed_in_guest_memory() {
    for (gpu, leaves) in gpus(SOURCE).iter().zip([false, true, true, false]) {
        let out = gpu.buffer(4);
        let mut execution = debugged(gpu, &gpu.dispatch("stack", 1, 4, &[out]), Control::default());
        settle(&mut execution);
        let only = wave(&mut execution, 0, 0);
        let dwords = only.scratch().len() as u32 / 4;
        let home = gpu.buffer(dwords);
        only.place_scratch(&gpu.memory, home).unwrap();
        if gpu.device.target().chip().has_architected_flat_scratch() {
            assert_eq!(only.register(Register::FlatScratch), home);
        }
        only.set_register(Register::FlatScratch, only.register(Register::FlatScratch));

        let place = gpu.read(home, dwords).iter().position(|&dword| dword == 1002).unwrap();
        assert_eq!(place % only.size().lanes() as usize, 2);
        gpu.memory.write(home + 4 * place as u64, &7u32.to_le_bytes()).unwrap();
        if leaves {
            execution.debug(None)
        } else {
            only.resume(false)
        }
        assert_eq!(execution.run(&()).unwrap(), Outcome::Finished);
        assert_eq!(gpu.read(out, 4), [1000, 1001, 7, 1003]);
    }
}
