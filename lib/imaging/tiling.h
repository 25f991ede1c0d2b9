#pragma once

#include <vector>

namespace lockstep {

/// One of the overlapping windows along an axis.
struct Window {
  int begin = 0;
  int end = 0;
  /// The pixels whose nearest centre is this window's. These ranges cover the axis exactly once.
  int own_begin = 0;
  int own_end = 0;
};

/// As few windows of `size` as overlap by at least the share `overlap`, evenly spread; or one of `length` if that is
/// less.
std::vector<Window> cover_with_windows(int length, int size, double overlap);

}  // namespace lockstep
