// Two processes share device memory.
//
//   ipc                 through IPC handles, and through a descriptor of the virtual memory API
//   ipc exporter-dies   the process that owns the memory is killed, and then a kernel of the other uses it
//   ipc importer-dies   a kernel waits for a store by a process that is killed
//   ipc bystander       the same process is killed, but the kernels of the other only compute, for a long time
//   ipc exporter-ends   the process that owns the memory calls `quick_exit(0)`, and the other goes on using it
#include "mapped.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <string>

__global__ void await(int *flag) {
  while (__hip_atomic_load(flag, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM) == 0) __builtin_amdgcn_s_sleep(10);
}

__global__ void notify(int *flag) { __hip_atomic_store(flag, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_SYSTEM); }

__global__ void count_to(int *result, long goal) {
  int value = 0;
  for (long i = 0; i < goal; i++) value = value * 3 + i;
  *result = value;
}

// A socket to the other process.
int other;

template <typename T> void send(T value) { EXPECT(write(other, &value, sizeof value) == sizeof value); }

template <typename T> T receive() {
  T value;
  EXPECT(read(other, &value, sizeof value) == sizeof value);
  return value;
}

// Sends `file`, or receives a descriptor if that is -1.
int pass_descriptor(int file) {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof file)];
  msghdr message{.msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  cmsghdr *header = CMSG_FIRSTHDR(&message);
  *header = {.cmsg_len = CMSG_LEN(sizeof file), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  memcpy(CMSG_DATA(header), &file, sizeof file);
  EXPECT((file < 0 ? recvmsg(other, &message, 0) : sendmsg(other, &message, 0)) == 1);
  memcpy(&file, CMSG_DATA(header), sizeof file);
  return file;
}

int *export_buffer() {
  // The runtime puts small buffers into one block, so the second does not start that block.
  int *unrelated = allocate<int>(300), *values = allocate<int>(257);
  hipIpcMemHandle_t handle;
  count_from<<<1, 256>>>(values, 10);
  HIP(hipDeviceSynchronize());
  HIP(hipIpcGetMemHandle(&handle, values));
  HIP(hipFree(unrelated));
  send(handle);
  return values;
}

int *import_buffer() {
  int *values;
  HIP(hipIpcOpenMemHandle((void **)&values, receive<hipIpcMemHandle_t>(), hipIpcMemLazyEnablePeerAccess));
  expect_count(values, 10);
  return values;
}

void exporter() {
  int *values = export_buffer();
  await<<<1, 1>>>(values + 256);
  expect_count(values, 20);
  receive<char>();
  HIP(hipFree(values));

  // The descriptor alone keeps the bytes, however the exporter uses its memory afterwards.
  int *range = reserve_chunks(1), file;
  for (int first : {30, 40}) {
    auto handle = create_chunk(hipMemHandleTypePosixFileDescriptor);
    map_chunk(range, handle);
    count_from<<<1, 256>>>(range, first);
    HIP(hipDeviceSynchronize());
    if (first == 30) HIP(hipMemExportToShareableHandle(&file, handle, hipMemHandleTypePosixFileDescriptor, 0));
    HIP(hipMemUnmap(range, CHUNK));
    HIP(hipMemRelease(handle));
  }
  close(pass_descriptor(file));
  HIP(hipMemAddressFree(range, CHUNK));
  receive<char>();
}

void importer() {
  int *values = import_buffer();
  count_from<<<1, 256>>>(values, 20);
  notify<<<1, 1>>>(values + 256);
  HIP(hipDeviceSynchronize());
  HIP(hipIpcCloseMemHandle(values));
  send('.');

  int *range = reserve_chunks(1), file = pass_descriptor(-1), version;
  hipMemGenericAllocationHandle_t handle;
  EXPECT(lseek(file, 0, SEEK_END) == CHUNK && lseek(file, 0, SEEK_SET) == 0);
  // Before 7.1, HIP wants the descriptor's address.
  HIP(hipRuntimeGetVersion(&version));
  void *shared = version < 70100000 ? &file : (void *)(intptr_t)file;
  HIP(hipMemImportFromShareableHandle(&handle, shared, hipMemHandleTypePosixFileDescriptor));
  map_chunk(range, handle);
  expect_count(range, 30);
  HIP(hipMemUnmap(range, CHUNK));
  HIP(hipMemRelease(handle));
  HIP(hipMemAddressFree(range, CHUNK));
  send('.');
}

int main(int count, char **arguments) {
  std::string what = count > 1 ? arguments[1] : "";
  int sockets[2], status;
  EXPECT(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
  pid_t child = fork();
  other = sockets[child == 0];
  close(sockets[child != 0]);

  if (child == 0) {
    if (what == "") return exporter(), 0;
    if (what.find("exporter") == 0) export_buffer(), receive<char>();
    else import_buffer();
    if (what == "exporter-ends") quick_exit(0);
    raise(SIGKILL);
  } else if (what.find("exporter") == 0) {
    int *values = import_buffer();
    send('.');
    waitpid(child, &status, 0);
    count_from<<<1, 256>>>(values, 0);
  } else if (what == "importer-dies") {
    await<<<1, 1>>>(export_buffer() + 256);
  } else if (what == "bystander") {
    int *values = export_buffer();
    waitpid(child, &status, 0);
    // The last kernel takes longer than the driver lets one wait.
    for (long goal = 1 << 20, seconds = 0; seconds < 5; goal *= 2) {
      time_t start = time(nullptr);
      count_to<<<1, 1>>>(values, goal);
      HIP(hipDeviceSynchronize());
      seconds = time(nullptr) - start;
    }
  } else {
    importer();
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
  }
  HIP(hipDeviceSynchronize());
  puts("ok");
}
