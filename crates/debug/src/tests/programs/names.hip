#include "gpu.h"

namespace outer {
template <class T> CALLED T twice(T value) {
  return value + value;
}
struct Counter {
  int count;
  CALLED int next() { return ++count; }
};
}
CALLED int pick(const int *from) { return *from; }
CALLED int pick(float from) { return from; }

INLINED int square(int n) {
  return n * n;
}

INLINED int sum_of_squares(volatile int *from) {
  int first = square(from[0]);

  return first + square(from[1]);
}

KERNEL kernel(int *out) {
  outer::Counter counter = {*out};
  out[1] = outer::twice(out[1]) + outer::twice<float>(out[2]);
  out[2] = pick(out) + pick(out[3] * 0.5f) + counter.next();
  out[3] = sum_of_squares(out + 4);
}
