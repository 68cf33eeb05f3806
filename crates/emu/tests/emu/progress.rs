//! Waves that wait for one another finish, and those that cannot are told from those that are only slow.

use std::sync::atomic::{AtomicU32, Ordering};

use wavetap_emu::{FaultKind, Host, Location, Outcome, Status};

use crate::gpu::{Gpu, compile, threads};

const SOURCE: &str = "
  // Each workgroup waits for the next one, which has not started.
  KERNEL backwards(u32 *sums, u64 groups) {
    u32 after = 0;
    if (GROUP + 1 < groups) while (!(after = LOAD(&sums[GROUP + 1]))) {}
    BARRIER();
    if (ITEM == 0) STORE(&sums[GROUP], after + 1);
  }

  // The spinning wave keeps a count, so its state never repeats.
  KERNEL grid_barrier(u32 *state, u64 groups) {
    for (u32 phase = 1; phase <= 3; phase++) {
      BARRIER();
      if (ITEM == 0) {
        __atomic_fetch_add(&state[0], 1, __ATOMIC_ACQ_REL);
        for (u32 tries = 1; LOAD(&state[0]) < phase * groups; tries++) __asm__ volatile(\"\" : : \"v\"(tries));
      }
      BARRIER();
    }
    if (ITEM == 1) __atomic_fetch_add(&state[1], LOAD(&state[0]), __ATOMIC_RELAXED);
  }

  // These waits store all the while, as instrumented ones do.
  KERNEL noisy(u32 *state, u64 groups) {
    if (ITEM) return;
    __atomic_fetch_add(&state[0], 1, __ATOMIC_RELAXED);
    while (LOAD(&state[0]) < groups) __atomic_fetch_add(&state[1], 1, __ATOMIC_RELAXED);
  }

  KERNEL noisy_together(u32 *state, u64 groups) {
    LDS u32 seen;
    if (ITEM == 0) __atomic_fetch_add(&state[0], 1, __ATOMIC_RELAXED);
    do {
      BARRIER();
      if (ITEM == 0) seen = LOAD(&state[0]), __atomic_fetch_add(&state[1], 1, __ATOMIC_RELAXED);
      BARRIER();
    } while (seen < groups);
  }

  KERNEL lock(u32 *state, u64 groups) {
    if (ITEM % 64) return;
    for (u32 round = 0; round < 5; round++) {
      while (__atomic_exchange_n(&state[0], 1, __ATOMIC_ACQUIRE)) {}
      for (u32 k = 0; k < 100; k++) ++*(volatile u32 *)&state[1];
      STORE(&state[0], 0);
    }
  }

  // The last wave goes first.
  KERNEL relay(u32 *out, u64 groups) {
    LDS volatile u32 turn;
    turn = 3;
    BARRIER();
    if (ITEM % 64) return;
    while (turn != ITEM / 64) {}
    out[GROUP] = out[GROUP] * 10 + turn;
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, \"workgroup\");
    turn = turn - 1;
  }

  // The second workgroup works for a while, tells the first, and waits for its answer.
  KERNEL handshake(u32 *flags, u64 delay) {
    if (GROUP == 0) {
      while (!LOAD(&flags[0])) {}
      STORE(&flags[1], 1);
    } else {
      for (u32 step = 0; step < delay; step++) __asm__ volatile(\"\");
      STORE(&flags[0], 1);
      while (!LOAD(&flags[1])) {}
    }
  }

  KERNEL never(u32 *flag, u64 groups) {
    if (ITEM < 64) while (!LOAD(flag + GROUP)) __builtin_amdgcn_s_sleep(1);
    BARRIER();
  }

  KERNEL never_together(u32 *flag, u64 groups) {
    LDS u32 seen;
    do {
      BARRIER();
      if (ITEM == 0) seen = LOAD(flag);
      BARRIER();
    } while (!seen);
  }

  KERNEL endless(u32 *flag, u64 groups) {
    for (;;) __asm__ volatile(\"s_nop 0\");
  }";

fn gpus() -> impl Iterator<Item = Gpu> {
    // A target, its threads, and how often a block runs before it is compiled.
    let kinds =
        [(("gfx90a", 64), 1, 0), (("gfx90a", 64), 3, 64), (("gfx1100", 32), 1, u32::MAX), (("gfx1201", 32), 2, 4)];
    kinds.into_iter().map(|(target, count, hot_after)| {
        let mut options = threads(count);
        options.hot_after = hot_after;
        Gpu::new(&compile(SOURCE, target), options)
    })
}

/// The buffer that a kernel leaves.
fn result(gpu: &Gpu, kernel: &str, groups: u32) -> Vec<u32> {
    let buffer = gpu.buffer(groups);
    assert_eq!(gpu.run(&gpu.dispatch(kernel, groups, 256, &[buffer, groups.into()])).unwrap(), Outcome::Finished);
    gpu.read(buffer, groups)
}

#[test]
fn workgroups_can_wait_for_later_ones() {
    gpus().for_each(|gpu| assert_eq!(result(&gpu, "backwards", 40), (1..=40).rev().collect::<Vec<_>>()));
}

/// With one of these delays, the store falls into the very turn in which its workgroup is tested for being stuck.
#[test]
fn a_workgroup_that_has_just_stored_is_not_stuck() {
    let gpu = Gpu::new(&compile(SOURCE, ("gfx90a", 64)), threads(1));
    for delay in (950_000..1_050_000).step_by(10_000) {
        let outcome = gpu.run(&gpu.dispatch("handshake", 2, 64, &[gpu.buffer(2), delay]));
        assert_eq!(outcome.unwrap(), Outcome::Finished, "with a delay of {delay}");
    }
}

#[test]
fn a_grid_barrier_lets_everybody_through() {
    gpus().for_each(|gpu| assert_eq!(result(&gpu, "grid_barrier", 300)[..2], [900, 300 * 900]));
}

#[test]
fn a_wait_that_stores_soon_lets_more_workgroups_in() {
    let gpu = gpus().next().unwrap();
    for kernel in ["noisy", "noisy_together"] {
        let state = result(&gpu, kernel, 32);
        assert!(state[0] == 32 && state[1] < 32 * 2000, "{kernel} tried {} times", state[1]);
    }
}

#[test]
fn a_lock_excludes_across_host_threads() {
    gpus().for_each(|gpu| assert_eq!(result(&gpu, "lock", 16)[..2], [0, 16 * 4 * 5 * 100]));
}

#[test]
fn waves_can_spin_on_lds() {
    gpus().for_each(|gpu| assert_eq!(result(&gpu, "relay", 3), [3210; 3]));
}

#[test]
fn a_deadlock_says_what_each_wave_waits_for() {
    for gpu in gpus() {
        let flags = gpu.buffer(5);
        let mut execution = gpu.device.start(&gpu.dispatch("never", 5, 256, &[flags, 5])).unwrap();
        assert!(matches!(execution.run(&()).unwrap_err().kind, FaultKind::Deadlock));
        let waves = execution.waves();
        assert_eq!(waves.len() as u32, 5 * 256 / waves[0].size().lanes());
        for wave in waves {
            if wave.index() * wave.size().lanes() < 64 {
                assert_eq!(wave.last_read(), Some(Location::Global(flags + 4 * u64::from(wave.workgroup()[0]))));
            } else {
                assert_eq!(wave.status(), Status::AtBarrier);
            }
        }
    }
}

#[test]
fn no_more_waves_start_than_the_gpu_holds() {
    for count in [1, 8] {
        let mut options = threads(count);
        options.resident_waves = 22;
        let gpu = Gpu::new(&compile(SOURCE, ("gfx90a", 64)), options);
        let mut execution = gpu.device.start(&gpu.dispatch("never", 100, 256, &[gpu.buffer(100), 100])).unwrap();
        assert!(matches!(execution.run(&()).unwrap_err().kind, FaultKind::Deadlock));
        assert_eq!((execution.waves().len(), execution.unstarted_workgroups()), (20, 95));
    }
}

#[test]
fn a_spin_with_barriers_in_it_is_a_deadlock_too() {
    for gpu in gpus() {
        let fault = gpu.run(&gpu.dispatch("never_together", 2, 256, &[gpu.buffer(1), 2])).unwrap_err();
        assert!(matches!(fault.kind, FaultKind::Deadlock), "{fault}");
    }
}

/// Asks for a pause when it has been asked so many times.
struct Patience(AtomicU32);

impl Host for Patience {
    fn should_pause(&self) -> bool {
        self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)).is_err()
    }
}

#[test]
fn an_endless_loop_is_no_deadlock_and_keeps_few_waves_in_flight() {
    let gpu = gpus().next().unwrap();
    let mut execution = gpu.device.start(&gpu.dispatch("endless", 1 << 20, 256, &[0, 0])).unwrap();
    assert_eq!(execution.run(&Patience(40.into())).unwrap(), Outcome::Paused);
    assert_eq!((execution.waves().len(), execution.unstarted_workgroups()), (4, (1 << 20) - 1));
}

#[test]
fn a_paused_dispatch_goes_on_where_it_was() {
    for gpu in gpus() {
        let buffer = gpu.buffer(40);
        let mut execution = gpu.device.start(&gpu.dispatch("backwards", 40, 256, &[buffer, 40])).unwrap();
        let pauses = (0..).take_while(|_| execution.run(&Patience(3.into())).unwrap() == Outcome::Paused).count();
        assert!(pauses > 5);
        assert_eq!(gpu.read(buffer, 1), [40]);
    }
}
