// The outside judge of what instructions do. It shares no code with the emulator: results come from the host's own
// arithmetic, rounding modes and C library.
//
//   judge CHIP LANES              prints the assembly of each case, one a line
//   judge CHIP LANES SEED         reads case numbers, and writes pairs of waves: before and after
#include "case.h"
#include "lane_operation.h"

#include "integer.h"
#include "float.h"
#include "packed.h"
#include "small_float.h"
#include "cross_lane.h"
#include "matrix.h"
#include "scalar.h"
#include "memory.h"
#include "buffer_format.h"

const u32 UNUSUAL_MODES[] = {
    0xc0 | IEEE | DX10_CLAMP, 0x00 | DX10_CLAMP, 0x00, 0x90 | IEEE, 0x60, 0xf9 | IEEE | DX10_CLAMP,
    0xfe | IEEE, 0xf7 | DX10_CLAMP, USUAL_MODE | FP16_OVFL,
};

int rows(const Wave &wave) { return wave.window == WIDE ? 192 : 16; }

// The stretches of a wave that its window covers.
void each_part(Wave &wave, function<void(void *, size_t)> visit) {
  visit(&wave, offsetof(Wave, v) + rows(wave) * sizeof wave.v[0]);
  if (wave.window == MEMORY) visit(wave.global, sizeof wave.global + sizeof wave.lds + sizeof wave.scratch);
}

void randomise(Wave &wave, u32 index, u32 round) {
  const Case &chosen = cases[index];
  wave.window = chosen.window;
  each_part(wave, [](void *start, size_t size) {
    for (size_t at = 0; at < size; at += 8) *(u64 *)((u8 *)start + at) = random_bits();
  });
  wave.index = index, wave.window = chosen.window, wave.format = chosen.format, wave.ulps = chosen.ulps;
  u64 masks[] = {random_bits(), random_bits(), random_bits() | random_bits(), random_bits() << below(64), 0};
  wave.exec = (round == 0 ? ~0ull : masks[below(round < 3 ? 3 : 5)]) & all_lanes();
  wave.scc &= 1;
  wave.mode = chosen.varies_mode && round > 0 ? UNUSUAL_MODES[below(std::size(UNUSUAL_MODES))] : USUAL_MODE;
  if (generation >= 12) wave.mode &= ~(IEEE | DX10_CLAMP);
  if (chosen.prepare) chosen.prepare(wave);
}

int main(int argc, char **argv) {
  chip = argv[1], lanes = atoi(argv[2]), generation = chip.size() == 6 ? 9 : stoi(chip.substr(3, 2));
  integers(), floats(), packed_operations(), small_floats(), cross_lane(), add_lane_operations();
  matrices(), scalars(), memory(), buffer_formats();
  if (argc == 3) {
    for (const Case &each : cases) puts(each.assembly.c_str());
    return 0;
  }
  static Wave before, after;
  for (u32 index; scanf("%u", &index) == 1;) {
    // A case keeps its inputs when others are added.
    random_state = std::hash<string>()(chip + argv[2] + argv[3] + cases[index].assembly);
    for (u32 round = 0; round < cases[index].rounds; round++) {
      randomise(before, index, round);
      each_part(before, [](void *start, size_t size) { memcpy((u8 *)&after + ((u8 *)start - (u8 *)&before), start, size); });
      cases[index].run(after, before);
      fesetround(FE_TONEAREST);
      for (Wave *wave : {&before, &after}) each_part(*wave, [](void *start, size_t size) { fwrite(start, 1, size, stdout); });
    }
  }
}
