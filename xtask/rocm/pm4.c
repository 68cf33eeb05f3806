// Drives a gfx942 through `/dev/kfd` alone, with a PM4 compute queue. With an argument, it sends a packet that is not
// implemented. The packets are as Linux's `soc15d.h` defines them.
#include <fcntl.h>
#include <linux/kfd_ioctl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? (void)0 : (fprintf(stderr, "pm4.c:%d: not %s\n", __LINE__, #condition), exit(99)))
#define HALVES(address) (uint32_t)(uintptr_t)(address), (uint32_t)((uintptr_t)(address) >> 32)
#define PACKET(to, opcode, ...) packet(to, opcode, (uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}) / 4)

enum { DISPATCH_DIRECT = 0x15, DRAW_INDEX_AUTO = 0x2d, WRITE_DATA = 0x37, WAIT_REG_MEM = 0x3c, INDIRECT_BUFFER = 0x3f };
enum { RELEASE_MEM = 0x49, SET_SH_REG = 0x76 };
enum { NUM_THREAD_X = 0x207, PGM_LO = 0x20c, PGM_RSRC1 = 0x212, USER_DATA_0 = 0x240 };
constexpr int WORDS = 1024;

static int kfd;
static uint32_t gpu;

struct Packets {
  uint32_t *words;
  uint64_t count;
};

static void packet(struct Packets *to, uint32_t opcode, const uint32_t *body, uint32_t length) {
  to->words[to->count++ % WORDS] = 3u << 30 | (length - 1) << 16 | opcode << 8;
  for (uint32_t i = 0; i < length; i++) to->words[to->count++ % WORDS] = body[i];
}

static void *allocate_page(void) {
  void *page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  uint32_t flags = KFD_IOC_ALLOC_MEM_FLAGS_USERPTR | KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE | KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE;
  struct kfd_ioctl_alloc_memory_of_gpu_args memory = {
      .va_addr = (uintptr_t)page, .size = 4096, .mmap_offset = (uintptr_t)page, .gpu_id = gpu, .flags = flags};
  EXPECT(ioctl(kfd, AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &memory) == 0);
  struct kfd_ioctl_map_memory_to_gpu_args map = {memory.handle, .device_ids_array_ptr = (uintptr_t)&gpu, .n_devices = 1};
  EXPECT(ioctl(kfd, AMDKFD_IOC_MAP_MEMORY_TO_GPU, &map) == 0);
  return page;
}

int main(int count, char **) {
  kfd = open("/dev/kfd", O_RDWR);
  EXPECT(fscanf(fopen("/sys/class/kfd/kfd/topology/nodes/1/gpu_id", "r"), "%u", &gpu) == 1);
  struct Packets ring = {allocate_page()}, buffer = {allocate_page()};
  volatile uint64_t *pointers = allocate_page();
  volatile uint32_t *flags = allocate_page(), *out = allocate_page(), *code = allocate_page();
  struct kfd_ioctl_create_queue_args queue = {
      .ring_base_address = (uintptr_t)ring.words, .ring_size = 4 * WORDS, .write_pointer_address = (uintptr_t)&pointers[0],
      .read_pointer_address = (uintptr_t)&pointers[1], .gpu_id = gpu, .queue_type = KFD_IOC_QUEUE_TYPE_COMPUTE,
      .queue_percentage = 100};
  EXPECT(ioctl(kfd, AMDKFD_IOC_CREATE_QUEUE, &queue) == 0);
  char *doorbells = mmap(nullptr, 8192, PROT_WRITE, MAP_SHARED, kfd, queue.doorbell_offset & ~8191ull);

  // s[0:1] is the output, s2 a number to add, and s3 the workgroup's ID.
  const uint32_t kernel[] = {
      0xd1fd0000, 0x04010c03, // v_lshl_add_u32 v0, s3, 6, v0
      0x24020082,             // v_lshlrev_b32 v1, 2, v0
      0x68000002,             // v_add_u32 v0, s2, v0
      0xdc708000, 0x00000001, // global_store_dword v1, v0, s[0:1]
      0xbf810000,             // s_endpgm
  };
  for (size_t i = 0; i < sizeof kernel / 4; i++) code[i] = kernel[i];
  PACKET(&buffer, SET_SH_REG, PGM_LO, HALVES((uintptr_t)code >> 8));
  PACKET(&buffer, SET_SH_REG, PGM_RSRC1, 1 << 6, /* three user SGPRs */ 3 << 1 | /* the workgroup's ID */ 1 << 7);
  PACKET(&buffer, SET_SH_REG, NUM_THREAD_X, 64, 1, 1);
  PACKET(&buffer, DISPATCH_DIRECT, 3, 1, 1, /* enabled, and starting at zero */ 5);

  // So many rounds take the ring around several times.
  for (uint32_t round = 1; round <= 100; round++) {
    PACKET(&ring, WAIT_REG_MEM, /* in memory, at least */ 0x15, HALVES(&flags[0]), round, ~0u, 4);
    PACKET(&ring, SET_SH_REG, USER_DATA_0, HALVES(out), round);
    PACKET(&ring, INDIRECT_BUFFER, HALVES(buffer.words), buffer.count | 1 << 23);
    PACKET(&ring, WRITE_DATA, /* to memory */ 5 << 8, HALVES(&flags[2]), 2 * round, 3 * round);
    if (count > 1) PACKET(&ring, DRAW_INDEX_AUTO, 3, 2);
    PACKET(&ring, RELEASE_MEM, 0x514, /* 32 bits of data */ 1u << 29, HALVES(&flags[1]), round, 0, 0);
    __atomic_store_n(&pointers[0], ring.count, __ATOMIC_RELEASE);
    *(volatile uint64_t *)(doorbells + queue.doorbell_offset % 8192) = ring.count;
    usleep(1000);
    EXPECT(flags[1] == round - 1);
    flags[0] = round;
    while (flags[1] != round) usleep(100);
    EXPECT(flags[2] == 2 * round && flags[3] == 3 * round && out[192] == 0);
    for (uint32_t i = 0; i < 192; i++) EXPECT(out[i] == i + round);
  }
  puts("ok");
}
