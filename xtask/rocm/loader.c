// Loads a code object in one of the ways that ROCr offers, overwrites or deletes its source, and runs a kernel.
//
//   loader WAY KERNEL ENDING [TIMES]
//
// The object is the file `module`, and `other` is another build of it. Each of the TIMES loads stays loaded.
#define _GNU_SOURCE
#include <hsa/amd_hsa_kernel_code.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <hsa/hsa_ven_amd_loader.h>

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "rocr.h"

#define IS(text, word) (!strcmp(text, word))

enum { ROOM = 1 << 16, PADDING = 5000 };

static hsa_signal_t done;
static hsa_executable_t executable;
static char module[ROOM], other[ROOM], in_bss[ROOM], in_data[ROOM] = {1};
static size_t size;

static hsa_status_t survive(const hsa_amd_event_t *, void *) {
  hsa_signal_store_screlease(done, 0);
  return HSA_STATUS_SUCCESS;
}

static int save(const char *path, const char *bytes, size_t length, size_t offset) {
  int file = open(path, O_RDWR | O_CREAT | O_TRUNC, 0600);
  EXPECT(pwrite(file, bytes, length, offset) == length);
  return file;
}

// The buffer that this loading method reads from, or null if it reads from a file.
static char *buffer_for(const char *way) {
  if (IS(way, "bss")) return in_bss;
  if (IS(way, "data")) return in_data;
  if (IS(way, "heap") || IS(way, "deprecated") || IS(way, "handmade")) return malloc(ROOM);
  if (IS(way, "mapping")) return mmap(NULL, ROOM, PROT_READ | PROT_WRITE, MAP_PRIVATE, save("file", other, ROOM, 0), 0);
  return NULL;
}

static void load(const char *way) {
  hsa_code_object_reader_t reader;
  hsa_ven_amd_loader_1_02_pfn_t extension;
  char *buffer = buffer_for(way);
  if (buffer) memcpy(buffer, module, size);
  HSA(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL, &executable));

  if (IS(way, "deprecated")) {
    hsa_code_object_t object;
    HSA(hsa_code_object_deserialize(buffer, size, NULL, &object));
    HSA(hsa_executable_load_code_object(executable, gpu, object, NULL));
    HSA(hsa_executable_freeze(executable, NULL));
    memcpy((void *)object.handle, other, size);
    return;
  } else if (buffer) {
    HSA(hsa_code_object_reader_create_from_memory(buffer, size, &reader));
  } else if (IS(way, "part") || IS(way, "part-by-minor-version")) {
    if (IS(way, "part")) HSA(hsa_system_get_major_extension_table(HSA_EXTENSION_AMD_LOADER, 1, sizeof extension, &extension));
    else HSA(hsa_system_get_extension_table(HSA_EXTENSION_AMD_LOADER, 1, 2, &extension));
    int file = save("file", module, ROOM, PADDING);
    HSA(extension.hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size(file, PADDING, size, &reader));
  } else {
    int file = save("file", module, size, 0);
    if (IS(way, "nameless")) EXPECT(unlink("file") == 0);
    HSA(hsa_code_object_reader_create_from_file(file, &reader));
    close(file);
  }
  HSA(hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, NULL));
  HSA(hsa_executable_freeze(executable, NULL));
  HSA(hsa_code_object_reader_destroy(reader));

  if (buffer && !IS(way, "mapping")) memcpy(buffer, other, ROOM);
  if (IS(way, "deleted") || IS(way, "replaced")) EXPECT(unlink("file") == 0);
  if (IS(way, "overwritten") || IS(way, "replaced")) save("file", other, size, 0);
}

static uint64_t address_of(const char *name) { return address_in(executable, name); }

// Copies a kernel descriptor, so that the same code runs through a descriptor that the loader does not know.
static uint64_t copy_of_descriptor(uint64_t descriptor) {
  amd_kernel_code_t *copy;
  HSA(hsa_memory_allocate(shared, sizeof *copy, (void **)&copy));
  HSA(hsa_memory_copy(copy, (void *)descriptor, 64));
  copy->kernel_code_entry_byte_offset += descriptor - (uint64_t)copy;
  return (uint64_t)copy;
}

static const char *owner_of(void *pointer) {
  hsa_amd_pointer_info_t info = {.size = sizeof info};
  HSA(hsa_amd_pointer_info(pointer, &info, NULL, NULL, NULL));
  return info.agentOwner.handle == gpu.handle ? "gpu" : "host";
}

// Prints whether the targets of the kernel's atomics are in GPU or host memory.
static void print_owners(void) {
  uint64_t *ring, *tally;
  HSA(hsa_memory_copy(&ring, (void *)address_of("wavetap_channel_v2"), sizeof ring));
  HSA(hsa_memory_copy(&tally, (void *)address_of("tally"), sizeof tally));
  // Word 0 of the trace ring is its built-in counter. Word 18 is the offset of the counter that is really used.
  printf("tally on %s, counter on %s, %lu in the ring's own\n", owner_of(tally), owner_of((char *)ring + ring[18]), ring[0]);
}

int main(int count, char **arguments) {
  char *way = arguments[1], *ending = arguments[3], *kernel;
  EXPECT(asprintf(&kernel, "%s.kd", arguments[2]) > 0);
  size = read(open("module", O_RDONLY), module, ROOM);
  EXPECT(size < ROOM && read(open("other", O_RDONLY), other, ROOM) > 0);

  hsa_queue_t *queue;
  unsigned *values, **kernarg;
  HSA(hsa_init());
  HSA(hsa_iterate_agents(find_gpu, NULL));
  HSA(hsa_agent_iterate_regions(gpu, find_shared, NULL));
  HSA(hsa_signal_create(1, 0, NULL, &done));
  HSA(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, NULL, NULL, UINT32_MAX, UINT32_MAX, &queue));
  HSA(hsa_memory_allocate(shared, 64 * sizeof *values, (void **)&values));
  HSA(hsa_memory_allocate(shared, 512, (void **)&kernarg));
  *values = 0;
  *kernarg = IS(ending, "fault") || IS(ending, "survive") ? NULL : values;
  if (IS(ending, "survive")) HSA(hsa_amd_register_system_event_handler(survive, NULL));

  for (int times = count > 4 ? atoi(arguments[4]) : 1; times > 0; times--) {
    load(way);
    start_kernel(queue, IS(way, "handmade") ? copy_of_descriptor(address_of(kernel)) : address_of(kernel), kernarg, done);
    if (IS(ending, "leave")) return 0;
    wait_for(done);
  }

  if (IS(ending, "owners")) print_owners();
  if (IS(ending, "close")) HSA(hsa_queue_destroy(queue));
  if (IS(ending, "hold")) printf("%d\n", getpid()), fflush(stdout), getchar();
}
