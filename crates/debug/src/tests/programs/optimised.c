// No variable changes its value, so at every instruction the debugger must show what the host prints, or nothing.
#include "gpu.h"

#ifdef ON_HOST
#include <stdio.h>
#define SHOW(name) show(#name, &name, sizeof name)
static void show(const char *name, const void *value, int size) {
  printf("%u %s ", ITEM, name);
  for (int i = 0; i < size; i++) printf("%02x", ((const unsigned char *)value)[i]);
  puts("");
}
#else
#define SHOW(name)
#endif
#define LET(type, name, value) type name = value; SHOW(name)

struct Pair { int first; float second; };
struct One { int only; };

CALLED int opaque(int unnamed) { return unnamed * 7 + 3; }

INLINED long widen(int narrow) {
  SHOW(narrow);
  LET(long, wide, narrow * 3000000000l);
  return wide + opaque(wide >> 7);
}

CALLED int mixed(short brief, _Bool flag, double real, struct Pair pair, struct One one, signed char letter) {
  SHOW(brief); SHOW(flag); SHOW(real); SHOW(pair); SHOW(one); SHOW(letter);
  LET(int, kept, opaque(brief));
  LET(int, dead, kept * 5 - 2);
  LET(unsigned, shifted, (unsigned)kept >> 3);
  LET(int, halved, -kept >> 1);
  LET(int, quotient, -kept / 3);
  LET(long, extended, brief);
  LET(unsigned char, cut, kept);
  LET(_Bool, is_negative, brief < 0);
  LET(_Bool, is_large, (unsigned)kept > 5);
  LET(float, scaled, real * pair.second);
  LET(double, constant, 2.5);
  if (flag) {
    LET(int, inner, opaque(kept + one.only));
    return opaque(inner) + inner + letter;
  }
  return opaque(kept) + scaled + pair.first + kept;
}

// For some instructions clang locates `depth` in its argument register, which holds the result by then.
CALLED int recursive(int depth) {
  if (depth <= 1) return 1;
  return (depth * recursive(depth - 1) + 3) ^ depth;
}

// More values live across calls than there are registers for.
#define EIGHT(F, p) F(p##0, 1) F(p##1, 2) F(p##2, 3) F(p##3, 4) F(p##4, 5) F(p##5, 6) F(p##6, 7) F(p##7, 8)
#define MAKE(name, n) LET(int, name, opaque(seed + n * sizeof #name + #name[0]));
#define USE(name, n) sum = sum * 3 + name;
static CALLED int crowded(int seed) {
  SHOW(seed);
  EIGHT(MAKE, a) EIGHT(MAKE, b) EIGHT(MAKE, c) EIGHT(MAKE, d) EIGHT(MAKE, e)
#ifndef ON_HOST
#define TEN(p) p "0", p "1", p "2", p "3", p "4", p "5", p "6", p "7", p "8", p "9"
  __asm__ volatile("" ::: TEN("v"), TEN("v1"), TEN("v2"), TEN("v3"), TEN("v4"), TEN("v5"), TEN("v6"), TEN("v7"),
                   TEN("v8"), TEN("v9"), TEN("v10"), TEN("v11"));
#endif
  unsigned sum = opaque(seed);
  EIGHT(USE, a) EIGHT(USE, b) EIGHT(USE, c) EIGHT(USE, d) EIGHT(USE, e)
  return sum;
}

KERNEL kernel(int *out, int count) {
  SHOW(count);
  LET(int, item, ITEM);
  LET(int, uniform, count * count + 1);
  LET(_Bool, is_many, count > 4);
  LET(_Bool, is_odd, item & 1);
  LET(_Bool, is_early, item < count);
  LET(struct Pair, made, ((struct Pair){item - 9, item * 0.5f}));
  LET(int, result, mixed(-item, is_odd, uniform, made, (struct One){item * 11}, -item - 1));
  if (is_early) {
    LET(long, total, widen(item + uniform));
    out[item + 32] = total >> 9;
  }
  out[item] = result + crowded(item) + is_many + uniform + recursive(item);
}

#ifdef ON_HOST
int main(void) {
  int out[64];
  for (host_item = 0; host_item < 8; host_item++) kernel(out, 5);
}
#endif
