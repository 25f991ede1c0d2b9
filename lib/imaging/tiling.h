#pragma once

#include <vector>

namespace lockstep {

/// One of the overlapping windows along an axis.
struct Window {
  int begin = 0;
  int end = 0;
  /// The pixels that are nearer to this window's centre than to any other's. These ranges cover the axis exactly once.
  int own_begin = 0;
  int own_end = 0;
};

/// Covers `length` pixels with the fewest evenly spaced windows of `size` that overlap by at least the fraction
/// `overlap`. If `length` is smaller than `size`, returns one window of `length`.
std::vector<Window> cover_with_windows(int length, int size, double overlap);

}  // namespace lockstep
