// A program for the tools to watch. It launches `work` three times and `other` once, then ends as its argument says.
// Under MPI, each rank launches `work` once more than the rank before it. Before all that, each further GPU launches
// it as often as its number says, the last GPU first.
#include "check.h"

#include <csignal>
#include <string>
#include <unistd.h>

__device__ int offset = 0;

__global__ void work(int *values, int count) {
  int i = global_id();
  if (i >= count) return;
  for (int step = 0; step < i % 7; step++) atomicAdd(&values[i], step); // loop
}

__global__ void other(int *values) {
  extern __shared__ int mirror[];
  mirror[threadIdx.x] = threadIdx.x;
  __syncthreads();
  values[global_id()] = mirror[63 - threadIdx.x] + offset;
}

void run_work(int launches, int *values) {
  for (int launch = 0; launch < launches; launch++) work<<<5, 100>>>(values, 450);
  std::vector<int> sums = fetch(values, 500);
  for (int i = 0; i < 500; i++) EXPECT(sums[i] == (i < 450 ? launches * (i % 7) * (i % 7 - 1) / 2 : 0));
}

int main(int argc, char **argv) {
  std::string ending = argc > 1 ? argv[1] : "";
  const char *rank = getenv("OMPI_COMM_WORLD_RANK");
  int gpus, *values;
  HIP(hipGetDeviceCount(&gpus));
  EXPECT(chdir("/") == 0);
  for (int gpu = gpus - 1; gpu >= 0; gpu--) {
    HIP(hipSetDevice(gpu));
    values = allocate<int>(500);
    run_work(gpu > 0 ? gpu : 3 + (rank ? atoi(rank) : 0), values);
  }
  other<<<2, 64, 256>>>(values);
  printf("%d\n", fetch(values, 1)[0]);
  fflush(stdout);

  if (ending == "abort") abort();
  if (ending == "terminate") raise(SIGTERM);
  if (ending == "pipe") raise(SIGPIPE);
  if (ending == "hang") pause();
  if (ending == "quick") _exit(0);
  if (ending == "caught") signal(SIGSEGV, [](int) { _exit(139); }), raise(SIGSEGV);
  if (ending == "replace") execlp("true", "true", nullptr);
  if (ending == "orphan") {
    static pthread_t first = pthread_self(), second;
    pthread_create(&second, nullptr, [](void *) -> void * { exit(pthread_join(first, nullptr)); }, nullptr);
    pthread_exit(nullptr);
  }
}
