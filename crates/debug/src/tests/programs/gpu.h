// Lets one source be a kernel in C or HIP, and a program for the host.

#define CALLED DEVICE __attribute__((noinline))
#define INLINED static inline DEVICE __attribute__((always_inline))

#if defined __HIP__
#define KERNEL extern "C" __attribute__((global)) void
#define DEVICE __attribute__((device))
#define SHARED __attribute__((shared))
#define ITEM __builtin_amdgcn_workitem_id_x()
#elif defined __AMDGPU__
#define KERNEL __attribute__((amdgpu_kernel, visibility("protected"))) void
#define DEVICE
#define SHARED static __attribute__((address_space(3), loader_uninitialized))
#define ITEM __builtin_amdgcn_workitem_id_x()
#else
#define KERNEL void
#define DEVICE
#define SHARED static
#define ITEM host_item
#define ON_HOST
static unsigned host_item;
#endif
