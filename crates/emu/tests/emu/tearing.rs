//! An atomic load or store of several dwords is indivisible, even between host threads. Look-back scans rely on that,
//! since they pack a flag and a sum together.

use wavetap_emu::{Outcome, Tier};

use crate::gpu::{Gpu, compile, threads};

/// All workgroups store values with equal dwords to one place, and count the loads whose dwords differ.
const SOURCE: &str = r#"
  KERNEL pairs(u64 *place, u32 *torn, u64 lanes, u64 rounds) {
    for (u32 round = 0; round < rounds && ITEM < lanes; round++) {
      __atomic_store_n(place, (round * 8 + GROUP) * 0x100000001, __ATOMIC_RELAXED);
      u64 seen = __atomic_load_n(place, __ATOMIC_RELAXED);
      if ((u32)seen != seen >> 32) __atomic_fetch_add(torn, 1, __ATOMIC_RELAXED);
    }
  }

  KERNEL buffered(void *place, u32 *torn, u64 lanes, u64 rounds) {
    __amdgpu_buffer_rsrc_t resource = __builtin_amdgcn_make_buffer_rsrc(place, 0, 8, 0x20000);
    for (u32 round = 0; round < rounds && ITEM < lanes; round++) {
      u32 __attribute__((ext_vector_type(2))) own = round * 8 + GROUP, seen;
      __builtin_amdgcn_raw_buffer_store_b64(own, resource, 0, 0, 16);
      __asm__ volatile("" ::: "memory");
      seen = __builtin_amdgcn_raw_buffer_load_b64(resource, 0, 0, 16);
      if (seen.x != seen.y) __atomic_fetch_add(torn, 1, __ATOMIC_RELAXED);
    }
  }

  KERNEL quads(u64 place, u32 *torn, u64 lanes, u64 rounds) {
    for (u32 round = 0; round < rounds && ITEM < lanes; round++) {
      u32 __attribute__((ext_vector_type(4))) own = round * 8 + GROUP, seen;
      __asm__ volatile("global_store_dwordx4 %1, %2, off sc1\nglobal_load_dwordx4 %0, %1, off sc1\ns_waitcnt vmcnt(0)"
                       : "=&v"(seen) : "v"(place), "v"(own));
      if (seen.x != seen.y || seen.y != seen.z || seen.z != seen.w) __atomic_fetch_add(torn, 1, __ATOMIC_RELAXED);
    }
  }"#;

#[test]
fn no_load_sees_a_part_of_a_store() {
    for tier in Tier::available() {
        let mut options = threads(2);
        options.tier = tier;
        let gpu = Gpu::new(&compile(SOURCE, ("gfx942", 64)), options);
        let rounds = if tier >= Tier::Avx2 { 20_000 } else { 2000 };
        for (kernel, lanes) in ["pairs", "buffered", "quads"].into_iter().flat_map(|kernel| [(kernel, 1), (kernel, 64)])
        {
            let (place, torn) = (gpu.buffer(4), gpu.buffer(1));
            let outcome = gpu.run(&gpu.dispatch(kernel, 8, 64, &[place, torn, lanes, rounds]));
            assert_eq!(outcome.unwrap(), Outcome::Finished);
            assert_eq!(gpu.read(torn, 1), [0], "{kernel} with {lanes} lanes in {tier}");
        }
    }
}
