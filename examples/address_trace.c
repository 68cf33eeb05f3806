// A probe that streams the address of every memory access to the host. README.md shows how to build and run it.
#include "wavetap.h"

struct access {
  unsigned long address;
  unsigned size;
  unsigned site;  // a line of the file that --sites writes
};

void record_access(unsigned long address, unsigned size, unsigned site) {
  struct access access = {address, size, site};
  wavetap_emit(&access, sizeof access);
}
