// AMD's OpenCL runtime compiles and runs a kernel with local memory, on a buffer and on shared virtual memory.
#include "check.h"

#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>

#include <numeric>

const char *source = R"(
  kernel void sums(global const int *in, global int *out) {
    local int sum;
    if (get_local_id(0) == 0) sum = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&sum, in[get_global_id(0)]);
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_group_id(0)] = sum;
  })";

int main() {
  constexpr size_t N = 1024, GROUP = 128;
  std::vector<int> values(N);
  std::iota(values.begin(), values.end(), 0);
  cl_platform_id platform;
  cl_device_id device;
  EXPECT(clGetPlatformIDs(1, &platform, nullptr) == CL_SUCCESS);
  EXPECT(clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &device, nullptr) == CL_SUCCESS);
  cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, nullptr, nullptr);
  cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
  EXPECT(clBuildProgram(program, 1, &device, "", nullptr, nullptr) == CL_SUCCESS);
  cl_kernel kernel = clCreateKernel(program, "sums", nullptr);
  cl_mem in = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, N * sizeof(int), values.data(), nullptr);
  int *out = (int *)clSVMAlloc(context, CL_MEM_SVM_FINE_GRAIN_BUFFER, N / GROUP * sizeof(int), 0);
  EXPECT(clSetKernelArg(kernel, 0, sizeof in, &in) == CL_SUCCESS && clSetKernelArgSVMPointer(kernel, 1, out) == CL_SUCCESS);
  EXPECT(clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &N, &GROUP, 0, nullptr, nullptr) == CL_SUCCESS);
  EXPECT(clFinish(queue) == CL_SUCCESS);
  for (size_t i = 0; i < N / GROUP; i++) EXPECT(out[i] == std::accumulate(&values[i * GROUP], &values[i * GROUP] + GROUP, 0));
  puts("ok");
}
