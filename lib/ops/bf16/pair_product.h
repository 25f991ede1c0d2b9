#pragma once

// The one matrix multiplication behind every bfloat16 kernel. It runs on one thread, on operands that are in the cache.

#include <array>
#include <cstddef>
#include <cstdint>

#include "lib/ops/bf16/numbers.h"

namespace lockstep::simd {

/// Rows and columns come in groups of this size, which is the side of an AMX tile.
constexpr int64_t kGroup = 16;
/// The number of terms that one step adds to each sum.
constexpr int64_t kStepTerms = 2 * kGroup;

/// Memory that the caller will need next. A multiplication leaves the memory bus idle, so it prefetches a little of
/// this in each step.
class Prefetch {
 public:
  /// Appends a range. Ranges beyond the capacity are ignored.
  void add(const void* first, int64_t bytes) {
    if (bytes > 0 && count_ < ranges_.size())
      ranges_[count_++] = {static_cast<const char*>(first), static_cast<const char*>(first) + bytes};
  }

  void advance() {
    if (current_ == count_) return;
    Range& range = ranges_[current_];
    for (int64_t line = 0; line < kLinesInAStep; ++line)
      __builtin_prefetch(range.next + line * kLineBytes, /*for writing=*/0, /*locality=*/2);
    range.next += kLinesInAStep * kLineBytes;
    if (range.next >= range.end) ++current_;
  }

 private:
  static constexpr int64_t kLineBytes = 64;
  static constexpr int64_t kLinesInAStep = 4;  // A step lasts about as long as memory takes to deliver them.

  struct Range {
    const char* next;
    const char* end;
  };
  std::array<Range, 12> ranges_{};
  size_t count_ = 0;
  size_t current_ = 0;
};

/// c [rows, columns] = a [rows, 32 * steps] * b [32 * steps, columns], with float32 sums. `rows` and `columns` are
/// multiples of kGroup. The two tables of offsets let a convolution read its shifted windows in place.
struct PairProduct {
  int64_t rows;
  int64_t columns;
  int64_t steps;
  /// Term t of step s in row i is a[i * a_stride + a_steps[s] + t].
  const Bf16* a;
  int64_t a_stride;
  const int64_t* a_steps;
  /// Terms 2k and 2k + 1 in column j are b[k * b_stride + b_groups[j / 16] + j % 16].
  const Pair* b;
  int64_t b_stride;
  const int64_t* b_groups;
  float* c;
  int64_t c_stride;
  bool adds_to_c;
};

/// Multiplies on the unit that bf16_unit() names.
void multiply(const PairProduct& product, Prefetch& prefetch);

void multiply_on_amx(const PairProduct& product, Prefetch& prefetch);
/// With `has_instruction` it uses AVX512-BF16, and otherwise it emulates that instruction.
void multiply_in_vectors(const PairProduct& product, Prefetch& prefetch, bool has_instruction);

}  // namespace lockstep::simd
