// A probe that finds the first instruction whose result is not a number. README.md shows how to build and run it.

__attribute__((visibility("protected"))) unsigned long nan_count;
// A line of the file that --sites writes, if the count is not zero.
__attribute__((visibility("protected"))) unsigned first_nan_site;

void check_result(float result, unsigned site) {
  if (result != result && __atomic_fetch_add(&nan_count, 1, __ATOMIC_RELAXED) == 0) first_nan_site = site;
}
