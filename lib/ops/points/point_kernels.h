#pragma once

// The GPU kernels behind point_search.h and grouping.h. No two threads add to the same address.

#include <cmath>
#include <cstdint>
#include <cstring>

#include "lib/ops/gpu/on_both.h"

namespace lockstep::kernels {

LOCKSTEP_ON_BOTH inline float squared_length(float x, float y, float z) { return x * x + y * y + z * z; }

/// Nearest-neighbour search with one thread per query. The threads of a warp read the same point together, in one load.
struct GpuNeighbours {
  static constexpr int kMost = 16;

  int clouds;
  int queries;
  int points;
  int count;
  const float* query_places;  ///< [clouds, queries, 3]
  const float* places;        ///< [clouds, points, 3]
  int64_t* indices;           ///< [clouds, queries, count]

  LOCKSTEP_ON_BOTH int64_t threads() const { return int64_t{clouds} * queries; }

  /// Every index into the two lists is a constant once the loops are unrolled, so they stay in registers.
  template <int kKept>
  LOCKSTEP_ON_BOTH void search(int64_t query) const {
    float gaps[kKept];   // NOLINT(*-avoid-c-arrays): std::array is not for device code.
    int nearest[kKept];  // NOLINT(*-avoid-c-arrays)
    for (int j = 0; j < kKept; ++j) {
      gaps[j] = INFINITY;
      nearest[j] = j;  // A valid index even if all distances are NaN.
    }
    const float x = query_places[3 * query];
    const float y = query_places[3 * query + 1];
    const float z = query_places[3 * query + 2];
    const float* place = places + query / queries * points * 3;
    for (int point = 0; point < points; ++point, place += 3) {
      const float gap = squared_length(place[0] - x, place[1] - y, place[2] - z);
      if (!(gap < gaps[kKept - 1])) continue;
      for (int j = kKept - 1; j >= 0; --j) {
        const int before = j > 0 ? j - 1 : 0;
        if (!(gap < gaps[j])) continue;
        const bool goes_higher = j > 0 && gap < gaps[before];
        nearest[j] = goes_higher ? nearest[before] : point;
        gaps[j] = goes_higher ? gaps[before] : gap;
      }
    }
    for (int j = 0; j < kKept; ++j) {
      if (j < count) indices[query * count + j] = nearest[j];
    }
  }

  LOCKSTEP_ON_BOTH void operator()(int64_t query) const { count == 1 ? search<1>(query) : search<kMost>(query); }
};

/// Farthest point sampling with one block per cloud. In each round every thread offers its farthest point, and the
/// highest offer is the next point.
struct GpuFarthestPoints {
  static constexpr int kThreads = 512;

  int clouds;
  int points;
  int count;
  float dead_zone;
  const float* places;  ///< [clouds, points, 3]
  float* gaps;          ///< [clouds, points], scratch
  int64_t* indices;     ///< [clouds, count]

  LOCKSTEP_ON_BOTH static int point_of(uint64_t offer) { return static_cast<int>(~static_cast<uint32_t>(offer)); }

  /// Records `last` as the point chosen in `round`, and returns this thread's offer for the next round.
  LOCKSTEP_ON_BOTH uint64_t offer(int64_t cloud, int thread, int round, int last) const {
    if (thread == 0) indices[cloud * count + round] = last;
    const float* const taken = places + (cloud * points + last) * 3;
    uint64_t best = 0;
    for (int point = thread; point < points; point += kThreads) {
      const float* const place = places + (cloud * points + point) * 3;
      float& gap = gaps[cloud * points + point];
      if (round == 0) gap = squared_length(place[0], place[1], place[2]) > dead_zone ? INFINITY : -1;
      gap = fminf(gap, squared_length(place[0] - taken[0], place[1] - taken[1], place[2] - taken[2]));
      uint32_t bits = 0;  // The bit patterns of non-negative floats sort like their values.
      memcpy(&bits, &gap, sizeof(bits));
      const uint64_t bid = uint64_t{gap < 0 ? 0 : bits + 1} << 32 | ~static_cast<uint32_t>(point);
      if (bid > best) best = bid;
    }
    return best;
  }
};

struct Grouping {
  int64_t clouds;
  int64_t points;
  int64_t groups;
  int64_t members;
  int64_t channels;
};

/// On a GPU, a thread for each value of the output.
struct Gather : Grouping {
  const float* values;      ///< [clouds, points, channels]
  const int64_t* indices;   ///< [clouds, groups, members]
  const float* per_group;   ///< [clouds, groups, channels], or null
  const float* per_member;  ///< Like the output, or null
  float* output;            ///< [clouds, groups, members, channels]

  LOCKSTEP_ON_BOTH int64_t threads() const { return clouds * groups * members * channels; }

  LOCKSTEP_ON_BOTH void operator()(int64_t value) const {
    const int64_t row = value / channels;
    const int64_t channel = value - row * channels;
    const int64_t group = row / members;
    float sum = values[(group / groups * points + indices[row]) * channels + channel];
    if (per_group != nullptr) sum += per_group[group * channels + channel];
    output[value] = per_member != nullptr ? sum + per_member[value] : sum;
  }
};

/// The backward pass of Gather. One thread per channel of a point finds that point's uses among the sorted indices.
struct GpuScatter : Grouping {
  const float* gradients;  ///< [clouds, groups * members, channels]
  const int64_t* sorted;   ///< [clouds, groups * members]: the indices, in ascending order
  const int64_t* order;    ///< The original position of each sorted index
  float* sums;             ///< [clouds, points, channels]

  LOCKSTEP_ON_BOTH int64_t threads() const { return clouds * points * channels; }

  LOCKSTEP_ON_BOTH void operator()(int64_t value) const {
    const int64_t point = value / channels % points;
    const int64_t first = value / channels / points * groups * members;
    const int64_t end = first + groups * members;
    int64_t pick = first;
    for (int64_t high = end; pick < high;) {
      const int64_t middle = (pick + high) / 2;
      if (sorted[middle] < point) {
        pick = middle + 1;
      } else {
        high = middle;
      }
    }
    float sum = 0;
    for (; pick < end && sorted[pick] == point; ++pick)
      sum += gradients[(first + order[pick]) * channels + value % channels];
    sums[value] = sum;
  }
};

const char* launch(const GpuNeighbours& problem, void* stream);
const char* launch(const GpuFarthestPoints& problem, void* stream);
const char* launch(const Gather& problem, void* stream);
const char* launch(const GpuScatter& problem, void* stream);

}  // namespace lockstep::kernels
