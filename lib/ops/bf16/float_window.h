#pragma once

#include "lib/ops/bf16/layout_simd.h"
#include "lib/ops/support/number_types.h"
#include "lib/ops/support/scratch.h"

namespace lockstep::ops::bf16 {

/// Lets a float32 kernel work on a small part of a contiguous tensor that may be bfloat16. Such a part is converted
/// through a buffer that stays in the cache. For an undefined tensor, the pointers are null. Each thread needs its own
/// window.
class FloatWindow {
 public:
  explicit FloatWindow(const at::Tensor& values)
      : floats_(values.defined() && !is_bf16(values) ? values_of<float>(values) : nullptr),
        halves_(values.defined() && is_bf16(values) ? values_of<simd::Bf16>(values) : nullptr) {}

  float* read(int64_t first, int64_t count) {
    float* const values = prepare(first, count);
    if (halves_ != nullptr) simd::convert(halves_ + first, count, values);
    return values;
  }

  /// Returns where to write a part. Call commit() afterwards.
  float* prepare(int64_t first, int64_t count) {
    first_ = first;
    count_ = count;
    if (halves_ != nullptr) return scratch_.room_for<float>(count);
    return floats_ != nullptr ? floats_ + first : nullptr;
  }

  void commit() {
    if (halves_ != nullptr) simd::convert(scratch_.room_for<float>(count_), count_, halves_ + first_);
  }

 private:
  float* floats_;
  simd::Bf16* halves_;
  ThreadScratch scratch_;
  int64_t first_ = 0;
  int64_t count_ = 0;
};

}  // namespace lockstep::ops::bf16
