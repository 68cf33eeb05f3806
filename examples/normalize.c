// Scales the vectors (i - 2, i - 2) to length 1. It has a bug for the probes to find: one of them is zero.

__attribute__((amdgpu_kernel, visibility("protected"))) void normalize(float *out) {
  int i = __builtin_amdgcn_workitem_id_x();
  float x = i - 2;
  float scale = __builtin_amdgcn_rsqf(x * x + x * x);
  out[i] = x * scale;
}
