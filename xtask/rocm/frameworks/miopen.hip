// A convolution by each algorithm that MIOpen finds, against plain loops. Small integers keep the sums exact.
#include "check.h"

#include <miopen/miopen.h>

#define MIOPEN(call) EXPECT((call) == miopenStatusSuccess)

constexpr int CHANNELS = 4, FILTERS = 8, SIDE = 12, OUT = SIDE - 2;

miopenTensorDescriptor_t tensor(int count, int channels, int side) {
  miopenTensorDescriptor_t result;
  MIOPEN(miopenCreateTensorDescriptor(&result));
  MIOPEN(miopenSet4dTensorDescriptor(result, miopenFloat, count, channels, side, side));
  return result;
}

int main() {
  std::vector<float> image(CHANNELS * SIDE * SIDE), filters(FILTERS * CHANNELS * 9), expected(FILTERS * OUT * OUT);
  for (size_t i = 0; i < image.size(); i++) image[i] = int(i * 7 % 13) - 6;
  for (size_t i = 0; i < filters.size(); i++) filters[i] = int(i * 3 % 7) - 3;
  for (size_t i = 0; i < expected.size(); i++) {
    int filter = i / OUT / OUT, y = i / OUT % OUT, x = i % OUT;
    for (int tap = 0; tap < CHANNELS * 9; tap++) {
      expected[i] += filters[filter * CHANNELS * 9 + tap] * image[(tap / 9 * SIDE + y + tap / 3 % 3) * SIDE + x + tap % 3];
    }
  }

  miopenHandle_t handle;
  miopenConvolutionDescriptor_t convolution;
  MIOPEN(miopenCreate(&handle));
  MIOPEN(miopenCreateConvolutionDescriptor(&convolution));
  MIOPEN(miopenInitConvolutionDescriptor(convolution, miopenConvolution, 0, 0, 1, 1, 1, 1));
  auto x = tensor(1, CHANNELS, SIDE), w = tensor(FILTERS, CHANNELS, 3), y = tensor(1, FILTERS, OUT);
  float *in = upload(image), *weights = upload(filters), *out = allocate<float>(expected.size()), one = 1, zero = 0;
  size_t room;
  MIOPEN(miopenConvolutionForwardGetWorkSpaceSize(handle, w, x, convolution, y, &room));
  char *workspace = allocate<char>(room + 1);
  miopenConvAlgoPerf_t found[5];
  int count;
  MIOPEN(miopenFindConvolutionForwardAlgorithm(handle, x, in, w, weights, convolution, y, out, 5, &count, found,
                                               workspace, room, false));
  EXPECT(count > 0);
  for (int i = 0; i < count; i++) {
    HIP(hipMemset(out, 0xff, expected.size() * sizeof(float)));
    MIOPEN(miopenConvolutionForward(handle, &one, x, in, w, weights, convolution, found[i].fwd_algo, &zero, y, out,
                                    workspace, room));
    std::vector<float> result = fetch(out, expected.size());
    for (size_t j = 0; j < expected.size(); j++) EXPECT(fabs(result[j] - expected[j]) < 1e-2);
  }
  puts("ok");
}
