// What the programs that use ROCr directly share.
#include <hsa/hsa.h>

#include <stdio.h>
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
