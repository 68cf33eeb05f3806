// The virtual memory API, and the stream-ordered pools that HIP builds on it. With an argument, a kernel faults.
#include "mapped.h"

#include <string>

__global__ void copy(int4 *to, const int4 *from) { to[global_id()] = from[global_id()]; }

size_t free_memory() {
  size_t free, total;
  HIP(hipMemGetInfo(&free, &total));
  return free;
}

void mappings() {
  int *range = reserve_chunks(2), *alias = reserve_chunks(1), *plain = allocate<int>(256);
  size_t before = free_memory();
  auto low = create_chunk(), high = create_chunk();
  EXPECT(before - free_memory() == 2 * CHUNK);
  map_chunk(range, low);
  map_chunk(range + INTS, high);

  // The first load of four values lies across the two chunks.
  int *across = range + INTS - 2;
  count_from<<<1, 256>>>(across, 100);
  copy<<<1, 64>>>((int4 *)plain, (int4 *)across);
  expect_count(plain, 100);

  count_from<<<1, 256>>>(range + INTS, 7);
  HIP(hipDeviceSynchronize());
  HIP(hipMemUnmap(range + INTS, CHUNK));
  map_chunk(alias, high);
  expect_count(alias, 7);

  // The same address now leads to other bytes.
  HIP(hipMemUnmap(range, CHUNK));
  map_chunk(range + INTS, low);
  count_from<<<1, 256>>>(range + INTS, 500);
  expect_count(range + INTS, 500);
  expect_count(alias, 7);

  before = free_memory();
  for (int *address : {range + INTS, alias}) HIP(hipMemUnmap(address, CHUNK));
  for (auto handle : {low, high}) HIP(hipMemRelease(handle));
  HIP(hipMemAddressFree(range, 2 * CHUNK));
  HIP(hipMemAddressFree(alias, CHUNK));
  EXPECT(free_memory() - before == 2 * CHUNK);
  HIP(hipFree(plain));
}

void pools() {
  hipMemPoolProps properties{};
  properties.allocType = hipMemAllocationTypePinned;
  properties.location = {hipMemLocationTypeDevice, 0};
  hipMemPool_t pool;
  hipStream_t stream;
  HIP(hipMemPoolCreate(&pool, &properties));
  HIP(hipStreamCreate(&stream));
  for (int round = 0; round < 20; round++) {
    int *own, *by_default;
    HIP(hipMallocFromPoolAsync((void **)&own, 1024 << round, pool, stream));
    HIP(hipMallocAsync((void **)&by_default, 1024, stream));
    count_from<<<1, 256, 0, stream>>>(own, round);
    copy<<<1, 64, 0, stream>>>((int4 *)by_default, (int4 *)own);
    HIP(hipFreeAsync(own, stream));
    HIP(hipStreamSynchronize(stream));
    expect_count(by_default, round);
    HIP(hipFreeAsync(by_default, stream));
  }
  HIP(hipStreamSynchronize(stream));
  HIP(hipMemPoolDestroy(pool));
}

void allocation_in_a_graph() {
  hipStream_t stream;
  hipGraph_t graph;
  hipGraphExec_t ready;
  int *temporary, *result = allocate<int>(256);
  HIP(hipStreamCreate(&stream));
  HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  HIP(hipMallocAsync((void **)&temporary, 1024, stream));
  count_from<<<1, 256, 0, stream>>>(temporary, 9);
  copy<<<1, 64, 0, stream>>>((int4 *)result, (int4 *)temporary);
  HIP(hipFreeAsync(temporary, stream));
  HIP(hipStreamEndCapture(stream, &graph));
  HIP(hipGraphInstantiate(&ready, graph, nullptr, nullptr, 0));
  for (int round = 0; round < 3; round++) {
    HIP(hipMemset(result, 0, 1024));
    HIP(hipGraphLaunch(ready, stream));
    HIP(hipStreamSynchronize(stream));
    expect_count(result, 9);
  }
  HIP(hipFree(result));
}

void fault(std::string how) {
  int *range = reserve_chunks(2);
  map_chunk(range, create_chunk(), how == "read-only" ? hipMemAccessFlagsProtRead : hipMemAccessFlagsProtReadWrite);
  if (how == "unmapped") HIP(hipMemUnmap(range, CHUNK));
  count_from<<<1, 256>>>(how == "beyond" ? range + INTS - 255 : range, 0);
  HIP(hipDeviceSynchronize());
}

int main(int count, char **arguments) {
  if (count > 1) fault(arguments[1]);
  mappings();
  pools();
  allocation_in_a_graph();
  puts("ok");
}
