#pragma once

// Divides work evenly among the compute threads. The division depends on the thread count, but never on timing.

#include <ATen/Parallel.h>

#include <algorithm>

#include "lib/core/bytes.h"

namespace lockstep::ops {

/// Divides [0, count) into blocks of nearly equal size, which start at multiples of `unit`.
class EvenBlocks {
 public:
  /// No block is longer than `longest`, rounded down to the unit. If `count` allows it, the number of blocks is a
  /// multiple of `parts`.
  EvenBlocks(int64_t count, int64_t unit, int64_t longest, int64_t parts = 1)
      : count_(count),
        unit_(unit),
        units_(divide_up(count, unit)),
        blocks_(std::min(units_, round_up(divide_up(units_, std::max<int64_t>(longest / unit, 1)), parts))) {}

  int64_t size() const { return blocks_; }
  int64_t first(int64_t block) const { return std::min(count_, block * units_ / blocks_ * unit_); }
  int64_t length(int64_t block) const { return first(block + 1) - first(block); }
  /// An upper bound of all lengths, which is a multiple of the unit.
  int64_t longest() const { return divide_up(units_, blocks_) * unit_; }

 private:
  int64_t count_;
  int64_t unit_;
  int64_t units_;
  int64_t blocks_;
};

/// The number of threads that `work` keeps busy, if each should get at least `least_each` of it.
inline int64_t threads_for(int64_t work, int64_t least_each) {
  return std::clamp<int64_t>(work / least_each, 1, at::in_parallel_region() ? 1 : at::get_num_threads());
}

/// Calls body(share, begin, end) for `shares` consecutive ranges of [0, count), in parallel. Their lengths differ by at
/// most one, whereas at::parallel_for() would give 65 items to 33 of 64 threads.
template <class Body>
void for_each_share(int64_t count, int64_t shares, const Body& body) {
  shares = std::min(shares, count);
  at::parallel_for(0, shares, 1, [&](int64_t begin, int64_t end) {
    for (int64_t share = begin; share < end; ++share) body(share, share * count / shares, (share + 1) * count / shares);
  });
}

/// Cuts [begin, end) at the multiples of `length`, as when the lines of a batch are cut into those of each image. Calls
/// body(image, first line within the image, number of lines) for each piece.
template <class Body>
void for_each_run(int64_t begin, int64_t end, int64_t length, const Body& body) {
  while (begin < end) {
    const int64_t count = std::min(end - begin, length - begin % length);
    body(begin / length, begin % length, count);
    begin += count;
  }
}

/// Calls body(i) for each i below `count`, on at most `threads` threads.
template <class Body>
void for_each_in_parallel(int64_t count, int64_t threads, const Body& body) {
  for_each_share(count, threads, [&](int64_t /*share*/, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) body(i);
  });
}

}  // namespace lockstep::ops
