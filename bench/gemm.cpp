// Multiplies two matrices of 1024 by 1024, and prints the wall seconds of the fastest call after a warm-up.
// Built for HIP it calls rocBLAS, and otherwise OpenBLAS, for f32 only.
//
//   gemm f32|f16|hgemm RUNS OUT
//
// f16 has f16 matrices and sums in f32, and hgemm also sums in f16. OUT receives the product as f32. The factors hold
// -1, 0 and 1, so that every sum is exact in either type and in any order, and all products must be identical.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

#define MUST(holds) ((holds) ? (void)0 : (fprintf(stderr, "failed: %s\n", #holds), exit(1)))

constexpr int N = 1024;
using Matrix = std::vector<float>;

// The first call is not timed, because it loads the library's kernels.
void print_fastest(int runs, auto call) {
  call();
  double best = INFINITY;
  while (runs--) {
    auto start = std::chrono::steady_clock::now();
    call();
    best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  printf("%f\n", best);
}

#ifdef __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#include <rocblas/rocblas.h>

template <class T> T *upload(const Matrix &matrix) {
  std::vector<T> host(matrix.begin(), matrix.end());
  T *device;
  MUST(!hipMalloc((void **)&device, N * N * sizeof(T)));
  MUST(!hipMemcpy(device, host.data(), N * N * sizeof(T), hipMemcpyHostToDevice));
  return device;
}

// `gemm` takes a handle and the three matrices in device memory.
template <class T> Matrix on_device(int runs, const Matrix &a, const Matrix &b, auto gemm) {
  rocblas_handle handle;
  MUST(!rocblas_create_handle(&handle));
  T *left = upload<T>(a), *right = upload<T>(b), *product = upload<T>(Matrix(N * N));
  print_fastest(runs, [&] { MUST(!gemm(handle, left, right, product) && !hipDeviceSynchronize()); });
  std::vector<T> host(N * N);
  MUST(!hipMemcpy(host.data(), product, N * N * sizeof(T), hipMemcpyDeviceToHost));
  return Matrix(host.begin(), host.end());
}

Matrix multiply(const std::string &type, int runs, const Matrix &a, const Matrix &b) {
  constexpr auto PLAIN = rocblas_operation_none;
  constexpr auto F16 = rocblas_datatype_f16_r;
  const float one = 1, zero = 0;
  if (type == "f32")
    return on_device<float>(runs, a, b, [&](auto handle, auto a, auto b, auto c) {
      return rocblas_sgemm(handle, PLAIN, PLAIN, N, N, N, &one, a, N, b, N, &zero, c, N);
    });
  if (type == "f16")
    return on_device<_Float16>(runs, a, b, [&](auto handle, auto a, auto b, auto c) {
      return rocblas_gemm_ex(handle, PLAIN, PLAIN, N, N, N, &one, a, F16, N, b, F16, N, &zero, c, F16, N, c, F16, N,
                             rocblas_datatype_f32_r, rocblas_gemm_algo_standard, 0, 0);
    });
  MUST(type == "hgemm");
  const _Float16 half_one = 1, half_zero = 0;
  auto half = [](const _Float16 *pointer) { return (rocblas_half *)pointer; };
  return on_device<_Float16>(runs, a, b, [&](auto handle, auto a, auto b, auto c) {
    return rocblas_hgemm(handle, PLAIN, PLAIN, N, N, N, half(&half_one), half(a), N, half(b), N, half(&half_zero),
                         half(c), N);
  });
}

#else
#include <cblas.h>

Matrix multiply(const std::string &type, int runs, const Matrix &a, const Matrix &b) {
  MUST(type == "f32");
  Matrix c(N * N);
  print_fastest(runs, [&] {
    cblas_sgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, N, N, N, 1, a.data(), N, b.data(), N, 0, c.data(), N);
  });
  return c;
}
#endif

int main(int argc, char **argv) {
  MUST(argc == 4);
  std::mt19937 random(1);
  Matrix a(N * N), b(N * N);
  for (Matrix *factor : {&a, &b}) std::ranges::generate(*factor, [&] { return int(random() % 3) - 1; });
  Matrix product = multiply(argv[1], atoi(argv[2]), a, b);
  FILE *file = fopen(argv[3], "wb");
  MUST(file && fwrite(product.data(), sizeof(float), N * N, file) == N * N && !fclose(file));
}
