#pragma once

// The one matrix multiplication behind every bfloat16 kernel. It runs on one thread, on operands that are in the cache.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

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

  /// `kLines` should be about as many cache lines as memory delivers during one step.
  template <int64_t kLines>
  void advance() {
    if (current_ == count_) return;
    Range& range = ranges_[current_];
    for (int64_t line = 0; line < kLines; ++line)
      __builtin_prefetch(range.next + line * kLineBytes, /*for writing=*/0, /*locality=*/2);
    range.next += kLines * kLineBytes;
    if (range.next >= range.end) ++current_;
  }

 private:
  static constexpr int64_t kLineBytes = 64;

  struct Range {
    const char* next;
    const char* end;
  };
  std::array<Range, 12> ranges_{};
  size_t count_ = 0;
  size_t current_ = 0;
};

/// Up to 16 consecutive pairs of terms. AMX always multiplies 16 pairs, so any beyond `pairs` must add zeros.
struct Step {
  int64_t a_offset;
  int32_t first_pair;
  int32_t pairs = kGroup;
};

/// Returns the steps of a plain product with this many terms in each sum.
std::vector<Step> steps_through(int64_t terms);

/// Whether the multiplication works on AMX's tiles, which need whole groups of rows and whole steps. Vector registers
/// can leave out any row or pair.
bool multiplies_tiles();

/// The number of rows to multiply at a time, so that their sums stay in the first-level cache.
inline int64_t strip_rows() { return multiplies_tiles() ? 32 : 24; }

/// Returns the number of rows to multiply, if `rows` are needed.
inline int64_t padded_rows(int64_t rows) { return multiplies_tiles() ? (rows + kGroup - 1) / kGroup * kGroup : rows; }

/// c [rows, columns] = a * b, with float32 sums. `columns` is a multiple of kGroup. The tables of offsets let a
/// convolution read its shifted windows in place.
struct PairProduct {
  int64_t rows;
  int64_t columns;
  std::span<const Step> steps;
  /// Term t of a step in row i is a[i * a_stride + a_offset + t].
  const Bf16* a;
  int64_t a_stride;
  /// Pair k of a step in column j is b[(first_pair + k) * b_stride + b_groups[j / 16] + j % 16].
  const Pair* b;
  int64_t b_stride;
  const int64_t* b_groups;
  float* c;
  int64_t c_stride;
  bool adds_to_c;
  /// If not null, row i of c comes from row a_rows[i] of a. Tiles do not support that.
  const int32_t* a_rows = nullptr;
};

/// Multiplies on the unit that bf16_unit() names.
void multiply(const PairProduct& product, Prefetch& prefetch);

/// With `has_instruction` it uses AVX512-BF16, and otherwise it emulates that instruction.
void multiply_in_vectors(const PairProduct& product, Prefetch& prefetch, bool has_instruction);

}  // namespace lockstep::simd
