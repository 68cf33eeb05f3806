// Loads many large code objects and unloads them again, and prints what the process holds after each of the two steps.
//
//   retention heap|file distinct|same COUNT
//
// The object is the file `large`. With `distinct`, each load has other bytes in the object's padding. `fill` runs once
// from each.
#define _GNU_SOURCE
#include <hsa/hsa.h>

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "rocr.h"

static long kib_of(const char *key) {
  char line[256];
  long kib = -1;
  FILE *status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status))
    if (!strncmp(line, key, strlen(key))) kib = atol(line + strlen(key));
  fclose(status);
  return kib;
}

// The total size of the mappings that start with the code object and whose file has no name.
static long kib_of_copies(const char *object) {
  char line[4096];
  long kib = 0;
  FILE *maps = fopen("/proc/self/maps", "r");
  int memory = open("/proc/self/mem", O_RDONLY);
  while (fgets(line, sizeof line, maps)) {
    unsigned long start, end;
    char header[20];
    EXPECT(sscanf(line, "%lx-%lx", &start, &end) == 2);
    if (!strstr(line, "(deleted)") || strstr(line, "wavetap-gpu")) continue;
    if (pread(memory, header, sizeof header, start) == sizeof header && !memcmp(header, object, sizeof header))
      kib += (end - start) >> 10;
  }
  close(memory);
  fclose(maps);
  return kib;
}

static hsa_executable_t load(bool from_file, const char *object, size_t size) {
  hsa_code_object_reader_t reader;
  hsa_executable_t executable;
  if (from_file) {
    int file = open("file", O_RDWR | O_CREAT | O_TRUNC, 0600);
    EXPECT(write(file, object, size) == size);
    HSA(hsa_code_object_reader_create_from_file(file, &reader));
    close(file);
  } else {
    HSA(hsa_code_object_reader_create_from_memory(object, size, &reader));
  }
  HSA(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL, &executable));
  HSA(hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, NULL));
  HSA(hsa_executable_freeze(executable, NULL));
  HSA(hsa_code_object_reader_destroy(reader));
  return executable;
}

int main(int, char **arguments) {
  int file = open("large", O_RDONLY), count = atoi(arguments[3]);
  size_t size = lseek(file, 0, SEEK_END);
  char *object = malloc(size);
  EXPECT(pread(file, object, size, 0) == size);
  char *padding = memmem(object, size, "PADDING", 7);

  hsa_queue_t *queue;
  hsa_signal_t done;
  hsa_executable_t executables[count];
  unsigned **kernarg;
  HSA(hsa_init());
  HSA(hsa_iterate_agents(find_gpu, NULL));
  HSA(hsa_agent_iterate_regions(gpu, find_shared, NULL));
  HSA(hsa_signal_create(1, 0, NULL, &done));
  HSA(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, NULL, NULL, UINT32_MAX, UINT32_MAX, &queue));
  HSA(hsa_memory_allocate(shared, 512, (void **)&kernarg));
  HSA(hsa_memory_allocate(shared, 64 * sizeof **kernarg, (void **)kernarg));

  long before = kib_of("VmRSS:");
  for (int index = 0; index < count; index++) {
    if (!strcmp(arguments[2], "distinct")) memcpy(padding, &index, sizeof index);
    executables[index] = load(!strcmp(arguments[1], "file"), object, size);
    start_kernel(queue, address_in(executables[index], "fill.kd"), kernarg, done);
    wait_for(done);
  }
  printf("{\"resident\": %ld, \"copies\": %ld}\n", kib_of("VmRSS:") - before, kib_of_copies(object));
  for (int index = 0; index < count; index++) HSA(hsa_executable_destroy(executables[index]));
  printf("{\"resident\": %ld, \"copies\": %ld}\n", kib_of("VmRSS:") - before, kib_of_copies(object));
}
