// Writes AQL packets by hand, for what HIP never sends. The argument names the case.
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rocr.h"

static hsa_queue_t *queue;
static hsa_signal_t done;
static hsa_executable_t executable;

// The program carries on after a queue error, so it is wavetap that must make the run fail.
static void on_error(hsa_status_t status, hsa_queue_t *, void *) {
  printf("queue error %#x\n", status);
  hsa_signal_store_screlease(done, 0);
}

static void submit(const void *packet, uint16_t type, uint16_t setup) {
  uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
  uint32_t *slot = (uint32_t *)queue->base_address + 16 * (index % queue->size);
  memcpy(slot + 1, (const char *)packet + 4, 52);
  memcpy(slot + 14, &done, 8);
  hsa_signal_store_relaxed(done, 1);
  __atomic_store_n(slot, type | setup << 16, __ATOMIC_RELEASE);
  hsa_signal_store_screlease(queue->doorbell_signal, index);
}

static void finish(void) {
  while (hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED)) continue;
}

static void load(const char *path) {
  hsa_code_object_reader_t reader;
  HSA(hsa_code_object_reader_create_from_file(open(path, O_RDONLY), &reader));
  HSA(hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, NULL));
}

static uint64_t ask(const char *name, hsa_executable_symbol_info_t kind) {
  hsa_executable_symbol_t symbol;
  uint64_t answer = 0;
  HSA(hsa_executable_get_symbol_by_name(executable, name, &gpu, &symbol));
  HSA(hsa_executable_symbol_get_info(symbol, kind, &answer));
  return answer;
}

static uint64_t variable(const char *name) {
  uint64_t value;
  HSA(hsa_memory_copy(&value, (void *)ask(name, HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS), sizeof value));
  return value;
}

// Loads the code object at `path`. `provider` is an object to load first, for external probes, or null.
static uint64_t load_kernel(const char *path, const char *provider) {
  HSA(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL, &executable));
  if (provider) load(provider);
  load(path);
  HSA(hsa_executable_freeze(executable, NULL));
  return ask("scale.kd", HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT);
}

static void run(char **argv) {
  HSA(hsa_init());
  HSA(hsa_iterate_agents(find_gpu, NULL));
  HSA(hsa_agent_iterate_regions(gpu, find_shared, NULL));
  HSA(hsa_signal_create(1, 0, NULL, &done));
  HSA(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, on_error, NULL, UINT32_MAX, UINT32_MAX, &queue));

  int *values, **arguments;
  HSA(hsa_memory_allocate(shared, 64 * sizeof *values, (void **)&values));
  HSA(hsa_memory_allocate(shared, 512, (void **)&arguments));
  *arguments = values;
  // The workgroup is larger than the grid.
  hsa_kernel_dispatch_packet_t dispatch = {
      .workgroup_size_x = 64, .workgroup_size_y = 1, .workgroup_size_z = 1,
      .grid_size_x = 40,      .grid_size_y = 1,      .grid_size_z = 1,
      .kernel_object = load_kernel(argv[2], argv[3]), .kernarg_address = arguments,
  };

  if (!strcmp(argv[1], "valid")) {
    HSA(hsa_amd_memory_fill(values, 77, 64));
    submit(&dispatch, HSA_PACKET_TYPE_KERNEL_DISPATCH, 1);
    finish();
    for (int i = 0; i < 64; i++) EXPECT(values[i] == (i < 40 ? 3 * i : 77));

    hsa_barrier_or_packet_t barrier = {};
    for (int i = 0; i < 2; i++) HSA(hsa_signal_create(1, 0, NULL, &barrier.dep_signal[2 * i]));
    submit(&barrier, HSA_PACKET_TYPE_BARRIER_OR, 0);
    usleep(20000);
    EXPECT(hsa_signal_load_scacquire(done) == 1);
    hsa_signal_store_screlease(barrier.dep_signal[2], 0);
  } else if (!strcmp(argv[1], "probe")) {
    // The probe `count` of probe.hip runs at the kernel's end, and stores its own address in `entry`.
    dispatch.private_segment_size = ask("scale.kd", HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE);
    submit(&dispatch, HSA_PACKET_TYPE_KERNEL_DISPATCH, 1);
    finish();
    for (int i = 0; i < 40; i++) EXPECT(values[i] == 3 * i);
    EXPECT(variable("counted") == 40 * 1000 + 40 * 39 / 2 + 40 * 40);
    EXPECT(variable("entry") == ask(".wavetap.count", HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS));
  } else if (!strcmp(argv[1], "lds")) {
    dispatch.group_segment_size = 1 << 20;
    submit(&dispatch, HSA_PACKET_TYPE_KERNEL_DISPATCH, 1);
  } else if (!strcmp(argv[1], "agent")) {
    submit(&dispatch, HSA_PACKET_TYPE_AGENT_DISPATCH, 0);
  } else {
    submit(&dispatch, HSA_PACKET_TYPE_VENDOR_SPECIFIC, 77);
  }
  finish();
  // The queue is deliberately not destroyed, so that the shutdown has to do it.
  HSA(hsa_shut_down());
}

int main(int, char **argv) {
  if (!strcmp(argv[1], "thrice")) {
    argv[1] = "valid";
    run(argv), run(argv);
    int status = -1;
    if (fork() == 0) run(argv), exit(0);
    EXPECT(wait(&status) > 0 && status == 0);
  } else {
    run(argv);
  }
  puts("ok");
}
