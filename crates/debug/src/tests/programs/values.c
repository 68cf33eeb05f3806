// Values of every kind. The debuggers stop in `stop`, and look at its caller.
#include "gpu.h"

#ifdef __cplusplus
#define _Bool bool
#endif

enum Color { RED, GREEN = 5, BLUE = -2 };
enum Flags { READ = 1, WRITE = 2, RUN = 8 };
struct Point { int x, y; };
struct Bits { unsigned low : 3; int middle : 7; unsigned long wide : 40; _Bool on : 1; };
union Word { unsigned bits; float number; unsigned char bytes[4]; };
struct Node { struct Node *next; struct Point corner[2]; const char *name; union { short tag; char letter; }; };
struct Empty {};
typedef struct { double weight; } Mass;
typedef int *Handle;
typedef float Four __attribute__((ext_vector_type(4)));
typedef unsigned char Bytes __attribute__((ext_vector_type(4)));

DEVICE int counter = 41;
DEVICE long table[5] = {1, -2, 3, -4, 5};
DEVICE const char greeting[] = "hello, \"you\"\n";

CALLED void stop(void) { __asm__ volatile(""); }
CALLED int twice(int n) { return 2 * n; }

#ifdef __cplusplus
namespace space {
DEVICE double ratio = 0.1;
enum class Mode : unsigned char { Slow, Fast };
template <class T> struct Box { T item; };
}
struct Named { short id; };
struct Shape { int sides; };
struct Square : Named, Shape {
  float side;
  static const int corners = 4;
  CALLED float area(int scale, const Point &origin, Point copy) const {
    stop();
    return side * side * scale + origin.x + copy.y + corners;
  }
};
struct Bare : Shape {};
struct Owner {
  int value;
  DEVICE Owner(int value) : value(value) {}
  DEVICE Owner(const Owner &other) : value(other.value + 100) {}
};
CALLED Owner adopt(Owner given) {
  Owner made(given.value * 2);
  stop();
  return made;
}
DEVICE int TILE = 1000, WIDTH = 2000, limit = 30;
namespace first { DEVICE int limit = 10; }
namespace second { DEVICE int gain = 5; }
namespace third {
template <int WIDTH> struct Tiled {
  template <short TILE, space::Mode MODE> CALLED int sum() {
    using first::limit;
    using namespace second;
    stop();
    return WIDTH + TILE + limit + gain + ::TILE + ::WIDTH + ::limit;
  }
};
}
#endif

CALLED int values(int item, float scale, struct Point *place, struct Point whole, char grade) {
  static int calls = 9;
  signed char tiny = -item;
  unsigned char byte = 200;
  short small = -300;
  unsigned positive = 4000000000u;
  long big = -5000000000 * item;
  unsigned long long huge = 18446744073709551615ull;
  _Bool yes = item > 0, no = 0;
  float third = 1.0f / 3, infinite = 1 / (scale - scale), large = 1e20f, minute = 1.5e-7f, undefined = __builtin_nanf("");
  double tenth = 0.1, round = 100000, negative_zero = -0.0;
  _Float16 half = 0.333f16;
  enum Color color = BLUE, odd_color = (enum Color)3;
  enum Flags flags = (enum Flags)(READ | RUN), odd_flags = (enum Flags)6, no_flags = (enum Flags)0;
  int zeros[16], runs[30], grid[2][3] = {{1, 2, 3}, {4, 5, item}}, many[210];
  char word[8] = "ab\tc", padded[24] = "abc", letters[3] = {'x', '\'', '\377'};
  struct Point point = {item, -item}, points[12];
  struct Bits bits = {5, -20, 0xabcdef1234, 1};
  union Word overlay = {0x3fc00000};
  struct Node last = {0, {{1, 2}, {3, 4}}, greeting, {97}}, first = {&last, {{5, 6}, {7, 8}}, 0, {98}};
  Mass mass = {2.5};
  Four vector = {1, 2.5f, (float)item, -4};
  Bytes octets = {1, 2, 97, 255};
  int *pointer = &grid[1][0], *global = &counter, (*row)[3] = grid, (*function)(int) = twice, *null = 0;
  int *const fixed = pointer, **indirect = &pointer;
  const char *text = greeting;
  unsigned char *raw = overlay.bytes;
  void *opaque = &table[2];
  Handle handle = pointer;
  for (int i = 0; i < 16; i++) zeros[i] = 0;
  for (int i = 0; i < 30; i++) runs[i] = i < 3 ? i : i < 20 ? 7 : 8;
  for (int i = 0; i < 210; i++) many[i] = i;
  for (int i = 0; i < 12; i++) points[i] = whole;
#ifdef __cplusplus
  int &alias = point.x;
  Point &other = point;
  space::Mode mode = space::Mode::Fast;
  space::Box<short> box = {3};
  Square square;
  square.id = 7, square.sides = 4, square.side = 1.5f;
  Bare bare;
  bare.sides = 0;
  Empty empty;
  Square *derived = &square;
#endif
  int shadowed = 1;
  {
    int shadowed = 2, inner = item + 10;
    stop();
    calls += shadowed + inner;
  }
#ifdef __cplusplus
  square.area(2, point, whole);
  adopt(Owner(item));
  calls += space::ratio + third::Tiled<3>().sum<-8, space::Mode::Fast>();
#endif
  return calls + shadowed;
}

KERNEL kernel(int *out) {
  struct Point place = {10, 20};
  out[ITEM] = values(ITEM, 2.5f, &place, place, 'B');
}

#ifdef ON_HOST
int main(void) {
  int out[4];
  host_item = 3;
  kernel(out);
}
#endif
