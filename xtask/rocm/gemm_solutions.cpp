// Runs the solutions that rocBLAS offers for a matrix product, and compares each result with plain arithmetic.
//
//   gemm_solutions EVERY MxNxK [TYPE...]
//
// It takes one solution in EVERY, for each pair of transposes. The numbers are small integers, so that each type holds
// every sum exactly, in whatever order it is added up. NaNs fill the gaps between columns and the room behind each
// matrix: a kernel that reads too far gives a NaN, and one that writes too far is found out.
//
// A solution that is wrong runs again with finite numbers in the gaps of the factors. If it is then right, its line says
// that it "multiplies the gaps by zero", and the caller decides whether that is a known fault of the kernel.

#define ROCBLAS_BETA_FEATURES_API
#define ROCBLAS_NO_DEPRECATED_WARNINGS
#include <hip/hip_runtime_api.h>
#include <rocblas/rocblas.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <complex>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <string>
#include <vector>

#define MUST(call) ((call) == 0 ? (void)0 : (printf("failed: %s\n", #call), exit(2)))

using Number = std::complex<double>;
using Bytes = std::vector<unsigned char>;

// Four of these bytes, or two or eight, are a NaN in every float format.
constexpr unsigned char NAN_BYTE = 0xff;
// Repeated, this byte is a finite number other than zero in every float format.
constexpr unsigned char FINITE_BYTE = 0x42;
constexpr size_t ROOM_BEHIND = 64 << 10;

// A type of rocBLAS, and how to write and read one number of it.
struct Format {
  rocblas_datatype id;
  size_t size;
  bool is_complex;
  void (*put)(unsigned char *, Number);
  Number (*get)(const unsigned char *);
};

template <class T, int parts = 1> Format format(rocblas_datatype id) {
  auto put = [](unsigned char *bytes, Number number) {
    T both[2] = {T(number.real()), T(number.imag())};
    memcpy(bytes, both, parts * sizeof(T));
  };
  auto get = [](const unsigned char *bytes) {
    T both[2] = {};
    memcpy(both, bytes, parts * sizeof(T));
    return Number(double(both[0]), double(both[1]));
  };
  return {id, parts * sizeof(T), parts == 2, put, get};
}

const Format I8 = format<int8_t>(rocblas_datatype_i8_r), I32 = format<int32_t>(rocblas_datatype_i32_r),
             F16 = format<_Float16>(rocblas_datatype_f16_r), BF16 = format<__bf16>(rocblas_datatype_bf16_r),
             F32 = format<float>(rocblas_datatype_f32_r), F64 = format<double>(rocblas_datatype_f64_r),
             C32 = format<float, 2>(rocblas_datatype_f32_c), C64 = format<double, 2>(rocblas_datatype_f64_c);

// Every combination that rocblas_gemm_ex takes.
const struct Types {
  std::string name;
  Format factor, result, compute;
  rocblas_math_mode mode = rocblas_default_math;
} TYPES[] = {
    {"f16", F16, F16, F16},       {"f16-f32-f16", F16, F16, F32}, {"f16-f32", F16, F32, F32},
    {"bf16", BF16, BF16, F32},    {"bf16-f32", BF16, F32, F32},   {"i8", I8, I32, I32},
    {"f32", F32, F32, F32},       {"xf32", F32, F32, F32, rocblas_xf32_xdl_math_op},
    {"f64", F64, F64, F64},       {"c32", C32, C32, C32},         {"c64", C64, C64, C64},
};

// A column-major matrix, on the host and on the GPU.
struct Matrix {
  Format format;
  int rows, columns, stride;
  Bytes bytes;
  void *on_gpu;

  // The gap between columns leaves the alignment as it is, since some solutions are offered only for aligned ones.
  Matrix(Format format, int rows, int columns)
      : format(format), rows(rows), columns(columns), stride(rows + (rows % 2 ? 2 : 16)),
        bytes(format.size * stride * columns + ROOM_BEHIND, NAN_BYTE) {
    MUST(hipMalloc(&on_gpu, bytes.size()));
  }
  Matrix(const Matrix &) = delete;
  ~Matrix() { MUST(hipFree(on_gpu)); }

  size_t offset(int row, int column) const { return format.size * (size_t(column) * stride + row); }
  Number get(int row, int column) const { return format.get(&bytes[offset(row, column)]); }
  void put(int row, int column, Number number) { format.put(&bytes[offset(row, column)], number); }

  // An element of the matrix after `operation`.
  Number get(int row, int column, rocblas_operation operation) const {
    if (operation == rocblas_operation_none) return get(row, column);
    return operation == rocblas_operation_transpose ? get(column, row) : conj(get(column, row));
  }

  void fill(std::mt19937 &random) {
    auto next = [&] { return double(random() % 3) - 1; };
    for (int column = 0; column < columns; column++)
      for (int row = 0; row < rows; row++) put(row, column, {next(), next()});
    upload(NAN_BYTE);
  }

  // Copies the matrix to the GPU, with `gap` between its columns.
  void upload(unsigned char gap) {
    for (int column = 0; column + 1 < columns; column++) memset(&bytes[offset(rows, column)], gap, format.size * (stride - rows));
    MUST(hipMemcpy(on_gpu, bytes.data(), bytes.size(), hipMemcpyHostToDevice));
  }

  // Says how the GPU's copy differs from the host's, if it does. The sign of a zero does not count.
  std::string difference() const {
    Bytes found(bytes.size());
    MUST(hipMemcpy(found.data(), on_gpu, found.size(), hipMemcpyDeviceToHost));
    for (int column = 0; column < columns; column++)
      for (int row = 0; row < rows; row++) {
        size_t at = offset(row, column);
        Number number = format.get(&found[at]);
        if (number != get(row, column))
          return "row " + std::to_string(row) + ", column " + std::to_string(column) + " is " + std::to_string(number.real()) +
                 ", not " + std::to_string(get(row, column).real());
        memcpy(&found[at], &bytes[at], format.size);
      }
    return found == bytes ? "" : "it wrote outside the result";
  }
};

struct Size {
  int m, n, k;
};

// Returns how many solutions were wrong.
int check(rocblas_handle handle, const Types &types, Size size, rocblas_operation op_a, rocblas_operation op_b, int every) {
  auto [m, n, k] = size;
  bool plain_a = op_a == rocblas_operation_none, plain_b = op_b == rocblas_operation_none;
  Matrix a(types.factor, plain_a ? m : k, plain_a ? k : m), b(types.factor, plain_b ? k : n, plain_b ? n : k);
  Matrix c(types.result, m, n), d(types.result, m, n);
  std::mt19937 random(1);
  a.fill(random), b.fill(random), c.fill(random);

  Number alpha(2, types.compute.is_complex), beta(-1, types.compute.is_complex);
  alignas(16) unsigned char alpha_bytes[16], beta_bytes[16];
  types.compute.put(alpha_bytes, alpha), types.compute.put(beta_bytes, beta);
  for (int column = 0; column < n; column++)
    for (int row = 0; row < m; row++) {
      Number sum = 0;
      for (int i = 0; i < k; i++) sum += a.get(row, i, op_a) * b.get(i, column, op_b);
      d.put(row, column, alpha * sum + beta * c.get(row, column));
    }

  auto call = [&](auto function, auto... rest) {
    return function(handle, op_a, op_b, m, n, k, alpha_bytes, a.on_gpu, a.format.id, a.stride, b.on_gpu, b.format.id, b.stride,
                    beta_bytes, c.on_gpu, c.format.id, c.stride, d.on_gpu, d.format.id, d.stride, types.compute.id,
                    rocblas_gemm_algo_solution_index, rest...);
  };
  int offered = 0, ran = 0, wrong = 0;
  MUST(call(rocblas_gemm_ex_get_solutions, rocblas_gemm_flags_none, nullptr, &offered));
  std::vector<int> solutions(offered);
  if (offered) MUST(call(rocblas_gemm_ex_get_solutions, rocblas_gemm_flags_none, solutions.data(), &offered));
  std::sort(solutions.begin(), solutions.end());

  std::string name = types.name + " " + "NTC"[op_a - rocblas_operation_none] + "NTC"[op_b - rocblas_operation_none];
  auto problem_of = [&](int solution) -> std::string {
    MUST(hipMemset(d.on_gpu, NAN_BYTE, d.bytes.size()));
    rocblas_status status = call(rocblas_gemm_ex, solution, rocblas_gemm_flags_none);
    return status ? rocblas_status_to_string(status) : d.difference();
  };
  for (int i = 0; i < offered; i += every, ran++) {
    std::string problem = problem_of(solutions[i]);
    if (problem.empty()) continue;
    a.upload(FINITE_BYTE), b.upload(FINITE_BYTE);
    if (problem_of(solutions[i]).empty())
      printf("multiplies the gaps by zero: %s, solution %d\n", name.c_str(), solutions[i]);
    else
      printf("wrong: %s, solution %d: %s\n", name.c_str(), solutions[i], problem.c_str()), wrong++;
    a.upload(NAN_BYTE), b.upload(NAN_BYTE);
  }
  printf("ran %d of %d: %s\n", ran, offered, name.c_str());
  return wrong;
}

int check_all_transposes(const Types &types, Size size, int every) {
  rocblas_handle handle;
  rocblas_math_mode mode;
  MUST(rocblas_create_handle(&handle));
  MUST(rocblas_set_math_mode(handle, types.mode));
  MUST(rocblas_get_math_mode(handle, &mode));
  // A chip that lacks this math mode stays in the default one, which another entry of the table already tests.
  if (mode != types.mode) return 0;
  std::vector operations = {rocblas_operation_none, rocblas_operation_transpose};
  if (types.factor.is_complex) operations.push_back(rocblas_operation_conjugate_transpose);
  int wrong = 0;
  for (rocblas_operation op_a : operations)
    for (rocblas_operation op_b : operations) wrong += check(handle, types, size, op_a, op_b, every);
  return wrong;
}

int main(int count, char **arguments) {
  Size size;
  int every = count > 2 ? atoi(arguments[1]) : 0, failed = 0;
  if (every < 1 || sscanf(arguments[2], "%dx%dx%d", &size.m, &size.n, &size.k) != 3)
    return puts("usage: gemm_solutions EVERY MxNxK [TYPE...]"), 2;
  // A GPU fault kills the process, so flush each line as it is printed.
  setlinebuf(stdout);

  for (const Types &types : TYPES) {
    if (count > 3 && std::find(arguments + 3, arguments + count, types.name) == arguments + count) continue;
    // Each type gets a process of its own, because rocBLAS does not find its xf32 kernels once it has run f32 ones.
    if (fork() == 0) return check_all_transposes(types, size, every) != 0;
    int status = -1;
    wait(&status);
    if (status) printf("failed: %s\n", types.name.c_str()), failed++;
  }
  return failed != 0;
}
