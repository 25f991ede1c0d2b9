#include "lib/imaging/tiling.h"

#include <algorithm>
#include <cmath>

#include "lib/core/bytes.h"

namespace lockstep {

std::vector<Window> cover_with_windows(int length, int size, double overlap) {
  if (length <= size) return {{0, length, 0, length}};
  const int64_t room = length - size;
  const int64_t gaps = divide_up(room, std::max(1, static_cast<int>(size * (1 - overlap))));
  std::vector<Window> windows{{0, size, 0, length}};
  for (int64_t i = 1; i <= gaps; ++i) {
    const auto begin = static_cast<int>((2 * i * room + gaps) / (2 * gaps));
    const int border = windows.back().own_end = begin + (windows.back().end - begin) / 2;
    windows.push_back({begin, begin + size, border, length});
  }
  return windows;
}

}  // namespace lockstep
