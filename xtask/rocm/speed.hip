// Measures the overhead of the virtual driver, and prints one `name value` pair on each line.
#include "check.h"

#include <time.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

__global__ void empty() {}

double now_us() {
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

double median_launch_us(int rounds, int pause_us) {
  std::vector<double> times;
  for (int i = 0; i < rounds; i++) {
    if (pause_us) usleep(pause_us);
    double start = now_us();
    empty<<<1, 1>>>();
    HIP(hipDeviceSynchronize());
    times.push_back(now_us() - start);
  }
  std::sort(times.begin(), times.end());
  return times[rounds / 2];
}

double cpu_us(pid_t process) {
  clockid_t clock;
  timespec time;
  EXPECT(clock_getcpuclockid(process, &clock) == 0 && clock_gettime(clock, &time) == 0);
  return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

double cpu_us() { return cpu_us(getpid()) + cpu_us(driver_process()); }

// Prints the best wall time and the best CPU time of three runs of the kernel `alu` of `bench/kernels.c`.
void time_alu(const char *path, unsigned rounds) {
  hipModule_t module;
  hipFunction_t alu;
  HIP(hipModuleLoad(&module, path));
  HIP(hipModuleGetFunction(&alu, module, "alu"));
  unsigned *out = allocate<unsigned>(64 * 256);
  void *arguments[] = {&out, &rounds};
  double wall = 1e18, cpu = 1e18;
  for (int i = 0; i < 3; i++) {
    double start = now_us(), used = cpu_us();
    HIP(hipModuleLaunchKernel(alu, 64, 1, 1, 256, 1, 1, 0, nullptr, arguments, nullptr));
    HIP(hipDeviceSynchronize());
    wall = std::min(wall, now_us() - start), cpu = std::min(cpu, cpu_us() - used);
  }
  printf("wall_us %.0f\ncpu_us %.0f\n", wall, cpu);
}

// The resident memory of the program and the driver, which share their address space.
long resident_kib() {
  long pages;
  FILE *file = fopen("/proc/self/statm", "r");
  EXPECT(fscanf(file, "%*d %ld", &pages) == 1 && fclose(file) == 0);
  return 4 * pages;
}

// Prints the resident memory after a tenth of the rounds, and after all.
template <typename Work> void print_growth(const char *name, int rounds, hipStream_t stream, Work work) {
  for (int round = 1; round <= rounds; round++) {
    work(round);
    if (round % 100 == 0) HIP(hipStreamSynchronize(stream));
    if (round == rounds / 10 || round == rounds) printf("%s_%s_kib %ld\n", name, round < rounds ? "early" : "late", resident_kib());
  }
}

void growth() {
  hipStream_t stream;
  HIP(hipStreamCreate(&stream));
  print_growth("pool", 100'000, stream, [&](int round) {
    void *buffer;
    HIP(hipMallocAsync(&buffer, 256 << round % 13, stream));
    HIP(hipMemsetAsync(buffer, 1, 256, stream));
    HIP(hipFreeAsync(buffer, stream));
  });
  hipGraph_t graph;
  hipGraphExec_t ready;
  HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  for (int node = 0; node < 4; node++) empty<<<1, 1, 0, stream>>>();
  HIP(hipStreamEndCapture(stream, &graph));
  HIP(hipGraphInstantiate(&ready, graph, nullptr, nullptr, 0));
  print_growth("graph", 10'000, stream, [&](int) { HIP(hipGraphLaunch(ready, stream)); });
}

int main(int count, char **argv) {
  // With the argument `start`, this is the shortest program that runs a kernel.
  median_launch_us(1, 0);
  if (count == 2 && !strcmp(argv[1], "growth")) growth();
  if (count == 3) time_alu(argv[1], atoi(argv[2]));
  if (count > 1) return 0;
  printf("launch_us %.1f\n", median_launch_us(5000, 0));
  printf("launch_after_pause_us %.1f\n", median_launch_us(200, 5000));
  usleep(100'000);
  double before = cpu_us();
  sleep(2);
  printf("idle_cpu_us_per_second %.0f\n", (cpu_us() - before) / 2);
}
