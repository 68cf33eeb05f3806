// Exercises HIP's host side: modules, threads, child processes and several GPUs.
#include "check.h"

#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <iterator>
#include <string>
#include <thread>

__global__ void add(int *to, const int *from, int amount) { to[global_id()] = from[global_id()] + amount; }

void count_to(int goal, hipStream_t stream = nullptr) {
  int *values = allocate<int>(128);
  for (int i = 0; i < goal; i++) add<<<2, 64, 0, stream>>>(values, values, 1);
  HIP(hipStreamSynchronize(stream));
  EXPECT(fetch(values, 128) == std::vector<int>(128, goal));
  HIP(hipFree(values));
}

hipModule_t load(const char *path, bool from_memory, std::string &image) {
  hipModule_t module;
  std::ifstream file(path);
  image.assign(std::istreambuf_iterator<char>(file), {});
  HIP(from_memory ? hipModuleLoadData(&module, image.data()) : hipModuleLoad(&module, path));
  return module;
}

// The loader reuses the addresses of an unloaded module, so stale cached code would give the old factor.
void modules(char **paths) {
  int *values = allocate<int>(64);
  for (int round = 0; round < 4; round++) {
    std::string image;
    hipModule_t module = load(paths[round % 2], round >= 2, image);
    hipFunction_t scale;
    hipDeviceptr_t bias;
    size_t size;
    HIP(hipModuleGetFunction(&scale, module, "scale"));
    HIP(hipModuleGetGlobal(&bias, &size, module, "bias"));
    HIP(hipMemcpyHtoD(bias, &round, size));
    void *arguments[] = {&values};
    HIP(hipModuleLaunchKernel(scale, 1, 1, 1, 64, 1, 1, 0, nullptr, arguments, nullptr));
    std::vector<int> result = fetch(values, 64);
    for (int i = 0; i < 64; i++) EXPECT(result[i] == i * (round % 2 ? 5 : 3) + round);
    HIP(hipModuleUnload(module));
  }
}

// The threads end together. HIP 7.2 can crash if one ends, and so destroys its stream, while another uses the null
// stream.
void threads() {
  std::vector<std::thread> all;
  pthread_barrier_t done;
  pthread_barrier_init(&done, nullptr, 6);
  for (int i = 0; i < 6; i++) all.emplace_back([&, i] { count_to(50 + i, hipStreamPerThread), pthread_barrier_wait(&done); });
  for (std::thread &thread : all) thread.join();
}

template <typename Work> void in_child(Work work) {
  int status = -1;
  if (fork() == 0) work(), exit(0);
  EXPECT(wait(&status) > 0 && status == 0);
}

void peers() {
  int count, can_access;
  HIP(hipGetDeviceCount(&count));
  int *before = allocate<int>(64);
  for (int gpu = 1; gpu < count; gpu++) {
    HIP(hipDeviceSynchronize());
    HIP(hipSetDevice(gpu));
    int *copied = allocate<int>(64), *computed = allocate<int>(64);
    HIP(hipMemcpyPeer(copied, gpu, before, gpu - 1, 64 * sizeof(int)));
    EXPECT(fetch(copied, 64) == std::vector<int>(64, gpu - 1));
    HIP(hipDeviceCanAccessPeer(&can_access, gpu, gpu - 1));
    EXPECT(can_access);
    HIP(hipDeviceEnablePeerAccess(gpu - 1, 0));
    add<<<1, 64>>>(computed, before, 1);
    EXPECT(fetch(computed, 64) == std::vector<int>(64, gpu));
    before = computed;
  }
  printf("%d GPUs\n", count);
}

// Holds a kernel and a module loaded until standard input ends.
void hold(const char *path) {
  std::string image;
  load(path, true, image);
  count_to(1);
  printf("%d\n", getpid());
  fflush(stdout);
  getchar();
}

// Causes a fault in a module whose image the program no longer has.
void stray_in_module(const char *path) {
  std::string image;
  hipFunction_t scale;
  HIP(hipModuleGetFunction(&scale, load(path, true, image), "scale"));
  image.assign(image.size(), 0);
  int *nowhere = nullptr;
  void *arguments[] = {&nowhere};
  HIP(hipModuleLaunchKernel(scale, 1, 1, 1, 64, 1, 1, 0, nullptr, arguments, nullptr));
  HIP(hipDeviceSynchronize());
}

int main(int, char **argv) {
  std::string what = argv[1];
  if (what == "count") {
    count_to(atoi(argv[2]));
  } else if (what == "peers") {
    peers();
  } else if (what == "stray") {
    stray_in_module(argv[2]);
  } else if (what == "hold") {
    hold(argv[2]);
  } else {
    // A child can use the GPU if its parent has not used it yet, and otherwise only after `exec`.
    in_child([] { count_to(3); });
    modules(argv + 2);
    in_child([&] { execl(argv[0], argv[0], "count", "4", nullptr), _exit(1); });
    in_child([] { _exit(0); });
    threads();
  }
  puts("ok");
}
