// A probe that flips bits in one result of a whole run, as a particle strike would. README.md shows how to build and
// run it.

// Set these: which of the results that the probe sees to hit, counted from 0, and the bits to flip.
__attribute__((visibility("protected"))) unsigned long fault_index;
__attribute__((visibility("protected"))) unsigned fault_bits;
// After a run with no bits set, this tells how many results there are to choose from.
__attribute__((visibility("protected"))) unsigned long results_seen;

unsigned inject(unsigned result) {
  return __atomic_fetch_add(&results_seen, 1, __ATOMIC_RELAXED) == fault_index ? result ^ fault_bits : result;
}
