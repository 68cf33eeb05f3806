// Uses the virtual driver through Linux's own header, with no runtime: memory, an event and a copy queue.
#define _GNU_SOURCE
#include <linux/kfd_ioctl.h>

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: not %s\n", __LINE__, #condition), _exit(99)))
#define KFD(request, args) EXPECT(ioctl(kfd, AMDKFD_IOC_##request, &args) == 0)
#define HALVES(pointer) (uint32_t)(uintptr_t)(pointer), (uintptr_t)(pointer) >> 32

static int kfd;
static uint32_t gpu;
static uint64_t handle;

// Makes the system call fail as Docker's default profile does.
static void refuse_userfaultfd(void) {
  struct sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog program = {4, filter};
  EXPECT(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
}

// `offset` is a pointer for pinned memory, and the place of the doorbells for those.
static void *allocate(uint64_t size, uint32_t kind, uint64_t offset) {
  void *address = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  struct kfd_ioctl_alloc_memory_of_gpu_args args = {
      .va_addr = (uintptr_t)address, .size = size, .mmap_offset = offset, .gpu_id = gpu,
      .flags = kind | KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE,
  };
  KFD(ALLOC_MEMORY_OF_GPU, args);
  if (kind != KFD_IOC_ALLOC_MEM_FLAGS_USERPTR)
    EXPECT(mmap(address, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, kfd, args.mmap_offset) == address);
  struct kfd_ioctl_map_memory_to_gpu_args map = {handle = args.handle, (uintptr_t)&gpu, 1};
  KFD(MAP_MEMORY_TO_GPU, map);
  EXPECT(map.n_success == 1);
  return address;
}

static uint32_t wait_for(uint32_t event, uint32_t milliseconds) {
  struct kfd_event_data data = {.event_id = event};
  struct kfd_ioctl_wait_events_args args = {(uintptr_t)&data, 1, 1, milliseconds};
  KFD(WAIT_EVENTS, args);
  return args.wait_result;
}

int main(int count, char **argv) {
  if (!strcmp(argv[count - 1], "polling")) refuse_userfaultfd();
  kfd = open("/dev/kfd", O_RDWR | O_CLOEXEC);
  struct kfd_process_device_apertures apertures[4];
  struct kfd_ioctl_get_process_apertures_new_args nodes = {(uintptr_t)apertures, 4};
  KFD(GET_PROCESS_APERTURES_NEW, nodes);
  EXPECT(nodes.num_of_nodes == 2 && fscanf(fopen("/sys/class/kfd/kfd/topology/nodes/2/gpu_id", "r"), "%u", &gpu) == 1);
  EXPECT(apertures[1].gpu_id == gpu);

  struct kfd_ioctl_free_memory_of_gpu_args unknown = {12345};
  EXPECT(ioctl(kfd, AMDKFD_IOC_FREE_MEMORY_OF_GPU, &unknown) == -1 && errno == EINVAL);
  struct kfd_ioctl_smi_events_args smi = {gpu};
  for (int i = 0; i < 2; i++) EXPECT(ioctl(kfd, AMDKFD_IOC_SMI_EVENTS, &smi) == -1 && errno == ENOTTY);

  uint64_t *slots = allocate(KFD_SIGNAL_EVENT_LIMIT * 8, KFD_IOC_ALLOC_MEM_FLAGS_GTT, 0);
  struct kfd_ioctl_create_event_args event = {.event_page_offset = handle, .auto_reset = 1};
  KFD(CREATE_EVENT, event);

  static _Alignas(4096) char text[4096] = "pinned";
  char *pinned = allocate(sizeof text, KFD_IOC_ALLOC_MEM_FLAGS_USERPTR, (uintptr_t)text);
  char *device = allocate(4096, KFD_IOC_ALLOC_MEM_FLAGS_VRAM, 0);
  char *ring = allocate(4096, KFD_IOC_ALLOC_MEM_FLAGS_GTT, 0);
  volatile uint64_t *pointers = allocate(4096, KFD_IOC_ALLOC_MEM_FLAGS_GTT, 0);
  struct kfd_ioctl_create_queue_args queue = {
      .ring_base_address = (uintptr_t)ring, .ring_size = 4096, .gpu_id = gpu, .queue_type = KFD_IOC_QUEUE_TYPE_SDMA,
      .write_pointer_address = (uintptr_t)pointers, .read_pointer_address = (uintptr_t)(pointers + 1),
      .queue_percentage = 100,
  };
  KFD(CREATE_QUEUE, queue);
  char *doorbells = allocate(8192, KFD_IOC_ALLOC_MEM_FLAGS_DOORBELL, queue.doorbell_offset & ~8191ull);
  volatile uint64_t *doorbell = (uint64_t *)(doorbells + queue.doorbell_offset % 8192);

  // The pauses sweep over the moments at which the queue goes to sleep. The packets take 64 bytes, and the ring wraps.
  for (int round = 0; round < 200; round++) {
    uint32_t packets[16] = {
        1, 5, 0, HALVES(pinned), HALVES(device + round),                  // copy
        5, HALVES(&slots[event.event_slot_index]), event.event_id,        // fence
        6, event.event_id,                                                // trap
    };
    EXPECT(wait_for(event.event_id, 0) == KFD_IOC_WAIT_RESULT_TIMEOUT);
    usleep(round * 5);
    memcpy(ring + pointers[0] % 4096, packets, sizeof packets);
    *doorbell = __atomic_add_fetch(pointers, sizeof packets, __ATOMIC_SEQ_CST);
    EXPECT(wait_for(event.event_id, 30000) == KFD_IOC_WAIT_RESULT_COMPLETE && !strcmp(device + round, text));
  }
  puts("ok");
  fflush(stdout);
  ring[pointers[0] % 4096] = 99;
  *doorbell = __atomic_add_fetch(pointers, 4, __ATOMIC_SEQ_CST);
  pause();
}
