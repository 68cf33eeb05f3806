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

// The best of three runs of the kernel `alu` of `bench/kernels.c`.
double alu_seconds(const char *path, unsigned rounds) {
  hipModule_t module;
  hipFunction_t alu;
  HIP(hipModuleLoad(&module, path));
  HIP(hipModuleGetFunction(&alu, module, "alu"));
  unsigned *out = allocate<unsigned>(64 * 256);
  void *arguments[] = {&out, &rounds};
  double best = 1e9;
  for (int i = 0; i < 3; i++) {
    double start = now_us();
    HIP(hipModuleLaunchKernel(alu, 64, 1, 1, 256, 1, 1, 0, nullptr, arguments, nullptr));
    HIP(hipDeviceSynchronize());
    best = std::min(best, (now_us() - start) / 1e6);
  }
  return best;
}

int main(int count, char **argv) {
  // With one argument, this is the shortest program that runs a kernel.
  median_launch_us(1, 0);
  if (count == 3) printf("%.3f\n", alu_seconds(argv[1], atoi(argv[2])));
  if (count > 1) return 0;
  printf("launch_us %.1f\n", median_launch_us(5000, 0));
  printf("launch_after_pause_us %.1f\n", median_launch_us(200, 5000));
  usleep(100'000);
  double before = cpu_us();
  sleep(2);
  printf("idle_cpu_us_per_second %.0f\n", (cpu_us() - before) / 2);
}
