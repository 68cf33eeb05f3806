// Bugs for `wavetap check` to find. `planted NAME` runs one, and `planted NAME fixed` runs its correct twin.
//
// A comment `NAME: KIND` marks the line that the finding must name, and `NAME: related` one that it must also mention.
// Either access of a race can be the one that is named. Cases that are correct either way have `NAME: clean`.
#include <hip/hip_runtime.h>
#include <hip/hip_cooperative_groups.h>

#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <string>

#define ID (blockIdx.x * blockDim.x + threadIdx.x)
#define KERNEL(name) template <bool fixed> __global__ void name##_kernel
#define LAUNCH(name, blocks, threads, ...) name##_kernel<fixed><<<blocks, threads>>>(__VA_ARGS__)

static std::map<std::string, void (*[2])()> cases;
#define CASE(name) \
  template <bool fixed> void name(); \
  static bool name##_is_listed = (cases[#name][0] = name<false>, cases[#name][1] = name<true>); \
  template <bool fixed> void name()

// A buffer that frees itself.
template <class T = int> struct Buffer {
  T *data;
  Buffer(size_t count, bool zeroed = true) {
    hipMalloc(&data, count * sizeof(T)); // overrun, underrun, second_underrun, late_overrun, unset_sum, long_copy: related
    if (zeroed) hipMemset(data, 0, count * sizeof(T));
  }
  ~Buffer() { hipFree(data); }
};

// Memory of the virtual memory API, which frees itself.
struct Mapping {
  static constexpr size_t CHUNK = 2 << 20;
  int *data;
  hipMemGenericAllocationHandle_t handle;
  Mapping() { hipMemAddressReserve((void **)&data, CHUNK, 0, nullptr, 0), map(); }
  ~Mapping() { unmap(), hipMemAddressFree(data, CHUNK); }
  void map() {
    hipMemAllocationProp properties{};
    properties.type = hipMemAllocationTypePinned, properties.location = {hipMemLocationTypeDevice, 0};
    hipMemAccessDesc access{properties.location, hipMemAccessFlagsProtReadWrite};
    hipMemCreate(&handle, CHUNK, &properties, 0), hipMemMap(data, CHUNK, 0, handle, 0);
    hipMemSetAccess(data, CHUNK, &access, 1);
  }
  void unmap() { hipDeviceSynchronize(), hipMemUnmap(data, CHUNK), hipMemRelease(handle); }
};

// Bounds and lifetime

__global__ void fill(int *out, int first, int last) {
  int i = first + ID;
  if (i <= last) out[i] = i; // overrun, underrun, second_underrun, late_overrun, pinned, managed, pool, pool_underrun: out-of-bounds
}
__global__ void increment(int *data) {
  data[ID] += 1; // stale, stale_in_pool, stale_managed: use-after-free
}

CASE(overrun) { fill<<<4, 256>>>(Buffer(1000).data, 0, 1000 - fixed); }
CASE(underrun) { fill<<<1, 64>>>(Buffer(1000).data, fixed ? 0 : -1, 10); }
CASE(second_underrun) {
  Buffer first(250), second(250);
  fill<<<1, 64>>>(second.data, fixed ? 0 : -1, 10);
}
// By the last wave, the kernel runs as host code.
CASE(late_overrun) { fill<<<1025, 256>>>(Buffer(1 << 18).data, 0, (1 << 18) - fixed); }

__global__ void copy_vectors(const float4 *in, float4 *out) {
  out[ID] = in[ID]; // wide_copy: out-of-bounds
}
CASE(wide_copy) { copy_vectors<<<1, 3>>>((float4 *)Buffer(fixed ? 12 : 10).data, (float4 *)Buffer(12).data); }

CASE(pinned) {
  int *data;
  hipHostMalloc(&data, 100 * 4);
  data[0] = 1;
  increment<<<1, 64>>>(data);
  fill<<<1, 128>>>(data, 0, 100 - fixed);
  hipHostFree(data);
}

CASE(managed) {
  int *data;
  hipMallocManaged(&data, 100 * 4);
  increment<<<1, 64>>>(data);
  fill<<<1, 128>>>(data, 0, 100 - fixed);
  hipFree(data);
}

CASE(stale_managed) {
  int *data;
  hipMallocManaged(&data, 256);
  if (!fixed) hipFree(data); // stale_managed: related
  increment<<<1, 64>>>(data);
  if (fixed) hipFree(data);
}

CASE(pool_underrun) {
  int *data;
  hipMallocAsync(&data, 1000, 0);
  fill<<<1, 64>>>(data, fixed ? 0 : -1, 10);
  hipFreeAsync(data, 0);
}

CASE(pool) {
  for (int count : {120, 100}) {
    int *data;
    hipMallocAsync(&data, count * 4, 0); // pool: related
    fill<<<1, 128>>>(data, 0, count == 100 ? 100 - fixed : 0);
    hipFreeAsync(data, 0);
  }
}

CASE(stale) {
  int *data;
  hipMalloc(&data, 256);
  hipMemset(data, 0, 256);
  if (!fixed) hipFree(data); // stale: related
  Buffer next(64);
  increment<<<1, 64>>>(data);
  if (fixed) hipFree(data);
}

CASE(stale_in_pool) {
  int *data, *next;
  hipMallocAsync(&data, 256, 0);
  hipMemsetAsync(data, 0, 256, 0);
  if (!fixed) hipFreeAsync(data, 0); // stale_in_pool: related
  hipMallocAsync(&next, 256, 0);
  increment<<<1, 64>>>(data);
  if (fixed) hipFreeAsync(data, 0);
  hipFreeAsync(next, 0);
}

CASE(double_free) {
  int *data;
  hipMalloc(&data, 256);
  hipFree(data);             // double_free: related
  if (!fixed) hipFree(data); // double_free: invalid-free
}

CASE(double_free_in_pool) {
  int *data;
  hipMallocAsync(&data, 256, 0);
  hipFreeAsync(data, 0);             // double_free_in_pool: related
  if (!fixed) hipFreeAsync(data, 0); // double_free_in_pool: invalid-free
}

CASE(long_copy) {
  static int host[300];
  hipMemcpy(Buffer(256).data, host, fixed ? 1024 : 1028, hipMemcpyHostToDevice); // long_copy: out-of-bounds
}

CASE(long_fill) {
  hipMemset(Buffer(256).data + 128, 0, fixed ? 512 : 1024); // long_fill: out-of-bounds
}

CASE(long_block) {
  static char host[4][4][16];
  hipMemcpy3DParms copy = {};
  Buffer<char> device(sizeof host);
  copy.srcPtr = {host, 16, 16, 4}, copy.dstPtr = {device.data, 16, 16, 4}, copy.kind = hipMemcpyHostToDevice;
  copy.dstPos = {8, fixed ? 1u : 2u, 2}, copy.extent = {8, 3, 2};
  hipMemcpy3D(&copy); // long_block: out-of-bounds
}

CASE(deep_fill) {
  hipMemset3D({Buffer<char>(256).data, 16, 16, 4}, 0, {16, 4, fixed ? 4 : 5}); // deep_fill: out-of-bounds
}

__device__ int settings[4];
CASE(long_symbol) {
  static int host[4];
  hipMemcpyToSymbol(settings, host, 12, fixed ? 4 : 8); // long_symbol: out-of-bounds
  hipDeviceSynchronize();
}

CASE(foreign_free) {
  void *data = malloc(64);
  if (fixed) free(data);
  else hipFree(data); // foreign_free: invalid-free
  hipDeviceSynchronize();
}

// Python's ctypes finds functions in this way.
CASE(looked_up) {
  void *hip = dlopen("libamdhip64.so.6", RTLD_LAZY | RTLD_NOLOAD), *data;
  ((hipError_t(*)(void **, size_t))dlsym(hip, "hipMalloc"))(&data, 256); // looked_up: leak
  if (fixed) ((hipError_t(*)(void *))dlsym(hip, "hipFree"))(data);
}

// Guard space and the quarantine must leave the program all of the GPU's memory.
CASE(full_gpu) { // full_gpu: clean
  size_t before, after, total;
  hipDeviceSynchronize();
  hipMemGetInfo(&before, &total);
  void *buffers[8];
  for (void *&data : buffers) hipMalloc(&data, 16 << 20);
  for (int i = 0; i < 4; i++) hipFree(buffers[i]);
  hipMemGetInfo(&after, &total);
  if (before - after != 64 << 20) abort();
  for (int i = 4; i < 8; i++) hipFree(buffers[i]);

  hipMemPool_t pool;
  hipDeviceGetDefaultMemPool(&pool, 0);
  for (int i = 0; i < 4; i++) {
    hipMallocAsync(buffers, 300 << 20, 0), hipFreeAsync(buffers[0], 0), hipDeviceSynchronize();
    if (i % 2) hipMemPoolTrimTo(pool, 0);
    hipMemGetInfo(&after, &total);
    if (after + (64 << 20) < before) abort();
  }
}

CASE(pool_query_in_capture) { // pool_query_in_capture: clean
  hipStream_t stream;
  hipMemPool_t pool;
  hipGraph_t graph;
  size_t used;
  void *data;
  hipStreamCreate(&stream), hipDeviceGetDefaultMemPool(&pool, 0);
  hipMallocAsync(&data, 256, stream), hipFreeAsync(data, stream);
  hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal);
  hipMemPoolGetAttribute(pool, hipMemPoolAttrUsedMemCurrent, &used);
  if (hipStreamEndCapture(stream, &graph) != hipSuccess) abort();
}

CASE(leak) {
  int *data;
  hipMalloc(&data, 256); // leak: leak
  if (fixed) hipFree(data);
}

// A destructor that runs after `main` still counts.
CASE(static_owner) { static Buffer buffer(16); } // static_owner: clean

__device__ int table[100], next_table[100];
KERNEL(variable)(int last) {
  if (ID <= last) table[ID] = next_table[1] + 1; // variable: out-of-bounds
}
CASE(variable) { LAUNCH(variable, 1, 128, 100 - fixed); }

KERNEL(lds)(int *out, int count) {
  extern __shared__ int dynamic[];
  if (ID < count) dynamic[ID] = 1; // lds: out-of-bounds
  __syncthreads();
  out[ID] = dynamic[0];
}
CASE(lds) { lds_kernel<fixed><<<1, 64, 40>>>(Buffer(64).data, fixed ? 10 : 11); }

// The GPU drops these stores, so their lanes do not race.
KERNEL(far_in_lds)(int index) {
  extern __shared__ int dynamic[];
  dynamic[fixed ? ID : index] = ID; // far_in_lds: out-of-bounds
}
CASE(far_in_lds) { far_in_lds_kernel<fixed><<<1, 64, 256>>>(1 << 20); }

KERNEL(stack)(int *out, int index) {
  volatile int local[40];
  local[index] = 1; // stack: out-of-bounds
  out[ID] = 0;
}
CASE(stack) { LAUNCH(stack, 1, 64, Buffer(64).data, fixed ? 39 : 2000); }

KERNEL(heap)(int *out, int last) {
  volatile int *own = (int *)malloc(8 * 4); // heap: related
  own[last] = 1;                            // heap: out-of-bounds
  free((int *)own);
}
CASE(heap) { LAUNCH(heap, 2, 64, nullptr, 8 - fixed); }

KERNEL(stale_in_heap)(int **slots, int step) {
  if (step == 0) slots[ID] = (int *)malloc(4);
  if (step == 1) *slots[ID] = 1;  // stale_in_heap: use-after-free
  if (step == 2) free(slots[ID]); // stale_in_heap: related
}
CASE(stale_in_heap) {
  Buffer<int *> slots(64);
  for (int step : {0, 2 - fixed, 1 + fixed}) LAUNCH(stale_in_heap, 1, 64, slots.data, step);
}

// There are more frees than the quarantine holds, so workgroups get each other's blocks.
__global__ void churn() {
  volatile int *own = (int *)malloc(16);
  *own = ID;
  free((int *)own);
}
CASE(heap_reuse) { churn<<<160, 256>>>(); } // heap_reuse: clean

// Uninitialised values

__global__ void sum(int *total) {
  atomicAdd(total, 1); // unset_sum, unset_mapping: uninitialized
}
CASE(unset_sum) { sum<<<1, 64>>>(Buffer(1, fixed).data); }
CASE(unset_mapping) {
  Mapping mapping;
  hipMemset(mapping.data, 0, 4);
  mapping.unmap(), mapping.map();
  if (fixed) hipMemset(mapping.data, 0, 4);
  sum<<<1, 64>>>(mapping.data);
}

__global__ void scale(const float *in, float *out) {
  float value = in[ID]; // half_copied, copied_on: related
  out[ID] = 2 * value;  // half_copied, copied_on: uninitialized
}
CASE(half_copied) {
  static float host[1 << 16];
  Buffer<float> in(1 << 16, false);
  hipMemcpy(in.data, host, sizeof host - (fixed ? 0 : 4), hipMemcpyHostToDevice);
  scale<<<256, 256>>>(in.data, Buffer<float>(1 << 16, false).data);
}

// The compiler makes a shift of this product.
__global__ void twice(int *data) {
  data[ID] *= 2; // unset_product: uninitialized
}
CASE(unset_product) { twice<<<1, 64>>>(Buffer(64, fixed).data); }

__global__ void copy(const float *in, float *out) { out[ID] = in[ID]; }
CASE(copied_on) {
  Buffer<float> first(64, fixed), second(64);
  copy<<<1, 64>>>(first.data, second.data);
  scale<<<1, 64>>>(second.data, first.data);
}

__global__ void look_up(const int *indices, int *out) {
  int index = indices[ID]; // unset_index: related
  out[ID + (index & 64)] = 1; // unset_index: uninitialized
}
CASE(unset_index) { look_up<<<1, 64>>>(Buffer(64, fixed).data, Buffer(128).data); }

__global__ void decide(const int *flags, int *out) {
  if (flags[ID] > 3) atomicAdd(out, 1); // unset_flag: uninitialized
}
CASE(unset_flag) { decide<<<1, 64>>>(Buffer(64, fixed).data, Buffer(1).data); }

KERNEL(unset_lds)(int *out) {
  __shared__ int tile[128];
  if (ID < 127 + fixed) tile[ID] = ID;
  __syncthreads();
  int value = tile[127 - ID]; // unset_lds: related
  out[ID] = value * 3;        // unset_lds: uninitialized
}
CASE(unset_lds) { LAUNCH(unset_lds, 1, 128, Buffer(128).data); }

KERNEL(unset_local)(int *out, int count) {
  volatile int local[16];
  for (int i = 0; i < count; i++) local[i] = i;
  out[ID] = local[ID % 16] + 5; // unset_local: uninitialized
}
CASE(unset_local) { LAUNCH(unset_local, 1, 64, Buffer(64).data, 15 + fixed); }

KERNEL(unset_register)(int *out) {
  int value;
  asm volatile("v_mov_b32 v60, %0" ::"v"(1) : "v60");
  if (fixed) asm volatile("v_mov_b32 %0, v60" : "=v"(value)::"v60");
  else asm volatile("v_mov_b32 %0, v61" : "=v"(value)::"v61");
  out[ID] = value + ID; // unset_register: uninitialized
}
CASE(unset_register) { LAUNCH(unset_register, 1, 64, Buffer(64).data); }

// Padding, unused fields and the unused half of a register are loaded and copied, but never used.
struct Padded { char tag; short unused; unsigned low : 3, high : 9; double value; };
__global__ void set_fields(Padded *items) { items[ID].tag = 1, items[ID].low = 2, items[ID].value = 3; }
__global__ void use_fields(const Padded *in, Padded *out, double *sums, const float *unset) {
  Padded item = in[ID];
  out[ID] = item;
  float extra = unset[ID];
  sums[ID] = item.tag + item.low + item.value + (ID > 1000 ? extra : 0);
}
CASE(padding) { // padding: clean
  Buffer<Padded> in(64, false), out(64, false);
  set_fields<<<1, 64>>>(in.data);
  use_fields<<<1, 64>>>(in.data, out.data, Buffer<double>(64).data, Buffer<float>(64, false).data);
}

struct Fields { unsigned low : 4, middle : 9, high : 19; };
__global__ void copy_fields(const Fields *in, Fields *out, const char *bytes, char (*rows)[16]) {
  out[ID].middle = in[ID].middle, out[ID].low = in[ID].high;
  memset(rows[ID], bytes[ID], 16);
}
CASE(bit_fields) { // bit_fields: clean
  copy_fields<<<1, 64>>>(Buffer<Fields>(64, false).data, Buffer<Fields>(64).data, Buffer<char>(64, false).data,
                         Buffer<char[16]>(64).data);
}

// Compilers widen these atomics to dwords, which reach beyond the end and into uninitialised neighbours.
__global__ void narrow_atomics_kernel(short *sums, char *flags) {
  extern __shared__ short local[];
  if (ID == 0) sums[1] = sums[2] = flags[4] = local[1] = local[2] = 0;
  __syncthreads();
  for (short *sum : {sums + 1 + ID % 2, local + 1 + ID % 2})
    __hip_atomic_fetch_add(sum, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  __hip_atomic_fetch_or(flags + 4, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  __syncthreads();
  if (sums[1] != 64 || sums[2] != 64 || local[1] != 64 || local[2] != 64 || flags[4] != 1) __builtin_trap();
}
CASE(narrow_atomics) { // narrow_atomics: clean
  narrow_atomics_kernel<<<1, 128, 6>>>(Buffer<short>(3, false).data, Buffer<char>(5, false).data);
}

__global__ void beside_lock(int *lock, int *data) {
  atomicCAS(lock, 0, 1);
  data[0] = data[1] * 3; // half_inside: out-of-bounds
}
CASE(half_inside) { beside_lock<<<1, 1>>>(Buffer(1).data, (int *)Buffer<short>(3 + fixed).data); }

__global__ void count_in_lds() {
  extern __shared__ int dynamic[];
  ((volatile short *)dynamic)[2] = 0;
  atomicExch(dynamic + 1, 1); // half_in_lds: out-of-bounds
}
CASE(half_in_lds) { count_in_lds<<<1, 1, fixed ? 8 : 6>>>(); }

__global__ void set_bit(char *flags) {
  __hip_atomic_fetch_or(flags, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT); // unset_bits: uninitialized
}
CASE(unset_bits) { set_bit<<<1, 1>>>(Buffer<char>(1, fixed).data); }

CASE(host_writes) { // host_writes: clean
  Buffer data(64, false);
  for (int i = 0; i < 64; i++) data.data[i] = 0;
  increment<<<1, 64>>>(data.data);
}

// Races

KERNEL(no_barrier)(int *out) {
  __shared__ int tile[256];
  tile[ID] = ID; // no_barrier: race
  if (fixed) __syncthreads();
  out[ID] = tile[255 - ID]; // no_barrier: related
}
CASE(no_barrier) { LAUNCH(no_barrier, 1, 256, Buffer(256).data); }

// Every wave has read the word before the last wave writes it.
KERNEL(early_write)(int *out) {
  __shared__ int word;
  if (ID == 0) word = 1;
  __syncthreads();
  out[ID] = word; // early_write: race
  if (fixed) __syncthreads();
  if (ID == 255) word = 2; // early_write: related
  __syncthreads();
  out[ID] += word;
}
CASE(early_write) { LAUNCH(early_write, 1, 256, Buffer(256).data); }

KERNEL(lost_update)(int *total) {
  if (threadIdx.x > 0) return;
  if (fixed) atomicAdd(total, 1);
  else *total += 1; // lost_update: race
}
CASE(lost_update) { LAUNCH(lost_update, 8, 64, Buffer(1).data); }

// Later loads of a word leave no record once two workgroups have read it. Its writer must still race with one of those.
KERNEL(late_write)(int *word, int *out) {
  out[ID] = *word;                          // late_write: related
  if (!fixed && ID == 64 * 64 - 1) *word = 1; // late_write: race
}
CASE(late_write) { LAUNCH(late_write, 64, 64, Buffer(1).data, Buffer(64 * 64).data); }

KERNEL(early_total)(int *out) {
  __shared__ int total;
  if (ID == 0) total = 0;
  __syncthreads();
  for (int i = 0; i < out[256] + 2; i++) atomicAdd(&total, 1); // early_total: race
  if (fixed) __syncthreads();
  if (ID == 255) out[0] = total; // early_total: related
}
CASE(early_total) { LAUNCH(early_total, 1, 256, Buffer(257).data); }

KERNEL(lanes)(int *out, int shift) {
  out[ID >> shift] = ID; // lanes: race
}
CASE(lanes) { LAUNCH(lanes, 1, 32, Buffer(32).data, !fixed); }

KERNEL(same_value)(int *flag) {
  if (threadIdx.x == 0 && (!fixed || ID == 0)) *flag = 1; // same_value: race warning
}
CASE(same_value) { LAUNCH(same_value, 64, 64, Buffer(1).data); }

// Each workgroup has a byte of its own, though four of them share a dword.
__global__ void own_bytes(char *out) {
  if (threadIdx.x == 0) out[blockIdx.x] += blockIdx.x;
}
CASE(neighbours) { own_bytes<<<64, 64>>>(Buffer<char>(64).data); } // neighbours: clean

template <bool releases, bool acquires> __global__ void last_block(int *parts, int *done) {
  if (threadIdx.x > 0) return;
  parts[blockIdx.x] = blockIdx.x; // no_release, no_acquire: race
  if (releases) __threadfence();
  if (atomicAdd(done, 1) != gridDim.x - 1) return;
  if (acquires) __threadfence();
  int total = 0;
  for (int i = 0; i < gridDim.x; i++) total += parts[i]; // no_release, no_acquire: related
  *done = total;
}
// Without optimisation, each call waits for the stores before it, which is all that a release needs on most GPUs.
#ifdef __OPTIMIZE__
CASE(no_release) { last_block<fixed, true><<<50, 64>>>(Buffer(50).data, Buffer(1).data); }
#else
CASE(no_release) { last_block<fixed, fixed><<<50, 64>>>(Buffer(50).data, Buffer(1).data); }
#endif
CASE(no_acquire) { last_block<true, fixed><<<50, 64>>>(Buffer(50).data, Buffer(1).data); }

// The whole workgroup works under a lock that one of its lanes takes.
KERNEL(wrong_lock)(int *locks, int *data) {
  int *lock = locks + (fixed ? 0 : blockIdx.x % 2);
  if (threadIdx.x == 0) {
    while (atomicCAS(lock, 0, 1) != 0) {}
    __threadfence();
  }
  __syncthreads();
  data[threadIdx.x] += 1; // wrong_lock: race
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) atomicExch(lock, 0);
}
CASE(wrong_lock) { LAUNCH(wrong_lock, 20, 256, Buffer(2).data, Buffer(256).data); }

__global__ void lds_lock_kernel(int *out) {
  __shared__ int lock, total;
  if (threadIdx.x == 0) lock = total = 0;
  __syncthreads();
  if (threadIdx.x % 64 == 0) {
    while (atomicCAS(&lock, 0, 1) != 0) {}
    __threadfence_block();
    total += 1;
    __threadfence_block();
    atomicExch(&lock, 0);
  }
  __syncthreads();
  out[ID] = total;
}
CASE(lds_lock) { lds_lock_kernel<<<2, 256>>>(Buffer(512).data); } // lds_lock: clean

// Each workgroup waits for the one before it, with C++'s acquire and release.
KERNEL(look_back)(int *ready, int *prefixes) {
  constexpr int order = fixed ? __ATOMIC_ACQUIRE : __ATOMIC_RELAXED;
  if (threadIdx.x > 0) return;
  int block = blockIdx.x, prefix = 0;
  if (block > 0) {
    while (__hip_atomic_load(ready + block - 1, order, __HIP_MEMORY_SCOPE_AGENT) == 0) {}
    for (int back = max(0, block - 3); back < block; back++) prefix += prefixes[back]; // look_back: race
  }
  prefixes[block] = prefix + 1; // look_back: related
  __hip_atomic_store(ready + block, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
}
CASE(look_back) { LAUNCH(look_back, 300, 64, Buffer(300).data, Buffer(300, false).data); }

// Compilers make loops of compare-and-swap of some of these, which start with a plain load.
__global__ void atomics_kernel(float *floats, double *doubles, int *flag) {
  __shared__ float local;
  if (threadIdx.x == 0) local = 0;
  __syncthreads();
  atomicAdd(floats, 1.0f), atomicMax(floats + 1, 1.0f * ID), atomicAdd(doubles + ID % 2, 1.0), atomicMin(&local, -1.0f);
  __hip_atomic_store(flag, ID, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  atomicAdd(flag + 1, __hip_atomic_load(flag, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT));
}
CASE(atomics) { atomics_kernel<<<6, 256>>>(Buffer<float>(2).data, Buffer<double>(2).data, Buffer(2).data); } // atomics: clean

__global__ void across_grid(int *data, int *out) {
// Without optimisation, clang cannot compile this barrier for every GPU.
#ifdef __OPTIMIZE__
  data[ID] = ID;
  cooperative_groups::this_grid().sync();
  out[ID] = data[(ID + 300) % 1024];
#endif
}
CASE(grid_barrier) { // grid_barrier: clean
  Buffer data(1024), out(1024);
  void *arguments[] = {&data.data, &out.data};
  int is_supported;
  hipDeviceGetAttribute(&is_supported, hipDeviceAttributeCooperativeLaunch, 0);
  if (is_supported) hipLaunchCooperativeKernel((void *)across_grid, 4, 256, arguments, 0, 0);
}

KERNEL(narrow_scope)(int *total) {
  constexpr int scope = fixed ? __HIP_MEMORY_SCOPE_AGENT : __HIP_MEMORY_SCOPE_WORKGROUP;
  if (threadIdx.x == 0) __hip_atomic_fetch_add(total, 1, __ATOMIC_RELAXED, scope); // narrow_scope: race on gfx1201
}
CASE(narrow_scope) { LAUNCH(narrow_scope, 2, 64, Buffer(1).data); }

// The workgroup that has no fence after its lock gets that lock first.
KERNEL(unfenced_lock)(int *lock, volatile int *data) {
  while (atomicCAS(lock, 0, 1) != 0) {}
  if (fixed || blockIdx.x > 0) __threadfence();
  *data = blockIdx.x + 1; // unfenced_lock: race on gfx1201
  __threadfence();
  atomicExch(lock, 0);
}
CASE(unfenced_lock) { LAUNCH(unfenced_lock, 2, 1, Buffer(1).data, Buffer(1).data); }

// Barriers and waits

KERNEL(two_barriers)(int *out, int split) {
  if (threadIdx.x < split) {
    out[ID] = 1;
    __syncthreads(); // two_barriers: related
    atomicAdd(out + 128, 1);
  } else {
    __syncthreads(); // two_barriers: barrier warning
  }
}
CASE(two_barriers) { LAUNCH(two_barriers, 1, 128, Buffer(129).data, fixed ? 128 : 64); }

KERNEL(no_wait)(int *data) {
  int value;
  if (fixed) value = data[ID];
  else asm volatile("global_load_dword %0, %1, off\nv_add_f32 %0, 1.0, %0" : "=&v"(value) : "v"(data)); // no_wait: wait
}
CASE(no_wait) { LAUNCH(no_wait, 1, 64, Buffer(64).data); }

int main(int count, char **arguments) {
  if (count < 2) return 2;
  // `all` runs every correct twin.
  for (auto &[name, twins] : cases)
    if (name == arguments[1] || !strcmp(arguments[1], "all")) twins[count > 2]();
  return hipDeviceSynchronize() != hipSuccess;
}
