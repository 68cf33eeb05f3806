// Two releases of a small library. -DRELEASE=2 picks the later one, in which both kernels have become worse.

#define KERNEL __attribute__((amdgpu_kernel, visibility("protected"))) void

KERNEL smooth(float *data, int taps) {
  float *own = data + 32 * __builtin_amdgcn_workitem_id_x();
#if RELEASE == 2
  // An array whose index is not known at compile time lives in scratch memory.
  volatile float window[32];
  for (int i = 0; i < taps; i++) window[i] = own[i];
  own[0] = (window[0] + window[taps - 1]) / 2;
#else
  own[0] = (own[0] + own[taps - 1]) / 2;
#endif
}

KERNEL increment(int *data, int is_rare_case) {
  int value = data[0];
#if RELEASE == 2
  // The compiler adds no wait for a load in inline assembly.
  if (is_rare_case) __asm__ volatile("global_load_dword %0, %1, off" : "=v"(value) : "v"(data + 2));
#endif
  data[1] = value + 1;
}
