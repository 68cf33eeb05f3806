// rocFFT, which compiles its kernels at run time, against the sum that defines the transform.
#include "check.h"

#include <rocfft/rocfft.h>

#include <complex>

int main() {
  EXPECT(rocfft_setup() == rocfft_status_success);
  // The last length is a prime, for which rocFFT takes Bluestein's algorithm.
  for (size_t length : {64, 1000, 127}) {
    std::vector<std::complex<float>> input(length);
    for (size_t i = 0; i < length; i++) input[i] = {float(i * 7 % 11) - 5, float(i * 3 % 5) - 2};
    void *data = upload(input);
    rocfft_plan plan;
    EXPECT(rocfft_plan_create(&plan, rocfft_placement_inplace, rocfft_transform_type_complex_forward,
                              rocfft_precision_single, 1, &length, 1, nullptr) == rocfft_status_success);
    EXPECT(rocfft_execute(plan, &data, nullptr, nullptr) == rocfft_status_success);
    auto output = fetch((std::complex<float> *)data, length);
    for (size_t k = 0; k < length; k++) {
      std::complex<double> sum;
      for (size_t i = 0; i < length; i++) sum += std::complex<double>(input[i]) * std::polar(1., -2 * M_PI * k * i / length);
      EXPECT(abs(sum - std::complex<double>(output[k])) < 1e-2);
    }
  }
  puts("ok");
}
