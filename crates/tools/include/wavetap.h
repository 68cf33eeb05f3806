// The channel from a probe to the host. `wavetap header` prints this file.
//
//   struct event { unsigned long address; unsigned site, size; } event = {address, site, size};
//   wavetap_emit(&event, sizeof event);
//
// With `--trace FILE`, the records arrive in FILE back to back, exactly as they were emitted. Without it they are
// dropped. The header works in C, C++ and HIP, and needs no library.
#ifndef WAVETAP_H
#define WAVETAP_H

#ifdef __HIP__
#define WAVETAP_DEVICE __attribute__((device))
#else
#define WAVETAP_DEVICE
#endif

// The largest record, in bytes.
#define WAVETAP_MAX_RECORD 256

// A ring of batches in host memory. A batch is a word that holds its length in bytes, then one record for each active
// lane of a wave, padded to whole words. Positions count words and never wrap.
struct wavetap_ring {
  unsigned long long reserved;  // by the device
  unsigned long long device_padding[15];
  unsigned long long consumed;  // by the host, which zeroes what it has read
  unsigned long long capacity;  // a power of two
  // What to add to the address of `reserved`. A system with no PCIe atomics keeps that word in the GPU's memory.
  unsigned long long counter_offset;
  unsigned long long host_padding[13];
  // The words follow.
};

#ifdef __cplusplus
extern "C" {
#endif
// The host fills this in. Its name carries the version of the layout above.
WAVETAP_DEVICE __attribute__((weak, used, visibility("protected"))) struct wavetap_ring *wavetap_channel_v2;
#ifdef __cplusplus
}
#endif

#ifdef __AMDGCN__
#define WAVETAP_GLOBAL __attribute__((address_space(1)))

// Sends `size` bytes for each active lane, in the order of the lanes. It waits while the channel is full.
// `size` must be from 1 to WAVETAP_MAX_RECORD, and the same in all lanes; anything else traps.
WAVETAP_DEVICE static inline __attribute__((always_inline)) void wavetap_emit(const void *record, unsigned size) {
  typedef unsigned long long position;
  WAVETAP_GLOBAL struct wavetap_ring *ring = (WAVETAP_GLOBAL struct wavetap_ring *)(position)wavetap_channel_v2;
  if (size - 1 >= WAVETAP_MAX_RECORD || size != (unsigned)__builtin_amdgcn_readfirstlane(size)) __builtin_trap();
  if (!ring) return;

  position active = __builtin_amdgcn_ballot_w64(1);
  unsigned rank = __builtin_amdgcn_mbcnt_hi(active >> 32, __builtin_amdgcn_mbcnt_lo(active, 0));
  unsigned bytes = __builtin_popcountll(active) * size, length = 1 + (bytes + 3) / 4;

  // The wave reserves and waits as one. A lane that waited alone would hold up the lanes that the host waits for.
  WAVETAP_GLOBAL position *reserved = (WAVETAP_GLOBAL position *)((position)&ring->reserved + ring->counter_offset);
  position start = 0;
  if (rank == 0) start = __atomic_fetch_add(reserved, length, __ATOMIC_RELAXED);
  start = (position)(unsigned)__builtin_amdgcn_readfirstlane(start >> 32) << 32 |
          (unsigned)__builtin_amdgcn_readfirstlane(start);
  position capacity = ring->capacity;
  while (__builtin_amdgcn_ballot_w64(start + length - __atomic_load_n(&ring->consumed, __ATOMIC_ACQUIRE) > capacity))
    __builtin_amdgcn_s_sleep(16);

  WAVETAP_GLOBAL unsigned *words = (WAVETAP_GLOBAL unsigned *)(ring + 1);
  unsigned first = (unsigned)(start + 1) * 4 + rank * size, mask = (unsigned)capacity * 4 - 1;
  if (size % 4 == 0) {
    for (unsigned at = 0; at < size; at += 4) {
      unsigned word;
      __builtin_memcpy(&word, (const char *)record + at, 4);
      words[((first + at) & mask) / 4] = word;
    }
  } else {
    for (unsigned at = 0; at < size; at++) ((WAVETAP_GLOBAL char *)words)[(first + at) & mask] = ((const char *)record)[at];
  }
  __atomic_thread_fence(__ATOMIC_RELEASE);
  __builtin_amdgcn_wave_barrier();
  if (rank == 0) __atomic_store_n(&words[start & (capacity - 1)], bytes, __ATOMIC_RELAXED);
}

#else
// HIP also parses device code when it compiles for the host.
WAVETAP_DEVICE void wavetap_emit(const void *record, unsigned size);
#endif
#endif
