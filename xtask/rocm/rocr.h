// What the programs that use ROCr directly share.
#include <hsa/hsa.h>

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: not %s\n", __LINE__, #condition), _exit(99)))
#define HSA(call) EXPECT((call) == HSA_STATUS_SUCCESS)

// The last GPU, and memory that it shares with the host. The two callbacks below set them.
static hsa_agent_t gpu;
static hsa_region_t shared;

static hsa_status_t find_gpu(hsa_agent_t agent, void *) {
  hsa_device_type_t type;
  HSA(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
  if (type == HSA_DEVICE_TYPE_GPU) gpu = agent;
  return HSA_STATUS_SUCCESS;
}

static hsa_status_t find_shared(hsa_region_t region, void *) {
  uint32_t flags = 0;
  hsa_region_get_info(region, HSA_REGION_INFO_GLOBAL_FLAGS, &flags);
  if (flags & HSA_REGION_GLOBAL_FLAG_KERNARG) shared = region;
  return HSA_STATUS_SUCCESS;
}

// The address of a variable or, if the name ends in `.kd`, of a kernel's descriptor.
static uint64_t address_in(hsa_executable_t executable, const char *name) {
  hsa_executable_symbol_t symbol;
  uint64_t address = 0;
  HSA(hsa_executable_get_symbol_by_name(executable, name, &gpu, &symbol));
  HSA(hsa_executable_symbol_get_info(symbol, strstr(name, ".kd") ? HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT
                                                                  : HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS, &address));
  return address;
}

// Starts one workgroup of 64 work-items, with a packet that asks for no fence.
static void start_kernel(hsa_queue_t *queue, uint64_t descriptor, void *kernarg, hsa_signal_t done) {
  uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
  hsa_kernel_dispatch_packet_t *slot = (hsa_kernel_dispatch_packet_t *)queue->base_address + index % queue->size;
  *slot = (hsa_kernel_dispatch_packet_t){
      .header = HSA_PACKET_TYPE_INVALID, .setup = 1,
      .workgroup_size_x = 64, .workgroup_size_y = 1, .workgroup_size_z = 1,
      .grid_size_x = 64,      .grid_size_y = 1,      .grid_size_z = 1,
      .kernel_object = descriptor, .kernarg_address = kernarg, .completion_signal = done,
  };
  hsa_signal_store_relaxed(done, 1);
  __atomic_store_n(&slot->header, HSA_PACKET_TYPE_KERNEL_DISPATCH, __ATOMIC_RELEASE);
  hsa_signal_store_screlease(queue->doorbell_signal, index);
}

static void wait_for(hsa_signal_t done) {
  while (hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED)) continue;
}
