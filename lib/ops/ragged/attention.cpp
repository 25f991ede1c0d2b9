#include "lib/ops/ragged/attention.h"

#include <cmath>

#include "lib/core/aligned.h"
#include "lib/core/bytes.h"
#include "lib/ops/gemm/gemm_simd.h"
#include "lib/ops/gemm/matmul_simd.h"
#include "lib/ops/ragged/rows_simd.h"

namespace lockstep::ops {
namespace {

float* scratch(size_t count) {
  thread_local AlignedFloats memory;
  if (memory.size() < count) memory.resize(count);
  return memory.data();
}

class Head {
 public:
  /// `queries` points into a packed tensor.
  Head(const float* queries, size_t count, size_t width, size_t channels)
      : queries_(queries), count_(count), width_(width), channels_(channels), padded_(round_up(int64_t(count), 16)) {
    turned_ = scratch((width + 2 * count) * padded_);
    weights_ = turned_ + width * padded_;
    compare(queries, 3 * channels, queries + channels, weights_);
    simd::softmax_square(weights_, int64_t(count), int64_t(padded_), scale());
  }

  void forward(float* output) const {
    mix(weights_, false, queries_ + 2 * channels_, 3 * channels_, output, channels_);
  }

  void backward(const float* grad, float* of_queries) const {
    const size_t stride = 3 * channels_;
    float* const of_scores = weights_ + count_ * padded_;
    compare(grad, channels_, queries_ + 2 * channels_, of_scores);
    simd::softmax_square_backward(weights_, of_scores, int64_t(count_), int64_t(padded_), scale());
    mix(of_scores, false, queries_ + channels_, stride, of_queries, stride);
    mix(of_scores, true, queries_, stride, of_queries + channels_, stride);
    mix(weights_, true, grad, channels_, of_queries + 2 * channels_, stride);
  }

 private:
  float scale() const { return 1 / std::sqrt(static_cast<float>(width_)); }

  /// Computes square = left x transpose(right), where `right` points into the packed tensor.
  void compare(const float* left, size_t stride, const float* right, float* square) const {
    simd::transpose_padded(right, 3 * channels_, count_, width_, turned_, padded_);
    simd::multiply({count_, width_, padded_, left, stride, 1, turned_, padded_, square, padded_, false});
  }

  void mix(const float* square, bool turn, const float* rows, size_t stride, float* out, size_t out_stride) const {
    simd::multiply(
        {count_, count_, width_, square, turn ? 1 : padded_, turn ? padded_ : 1, rows, stride, out, out_stride, false});
  }

  const float* queries_;
  size_t count_;
  size_t width_;
  size_t channels_;
  size_t padded_;
  float* turned_ = nullptr;
  float* weights_ = nullptr;
};

}  // namespace

void attend(const AttentionRows& rows, float* output) {
  const int64_t width = rows.channels / rows.heads;
  for (int64_t first = 0; first < rows.channels; first += width)
    Head(rows.packed + first, rows.count, width, rows.channels).forward(output + first);
}

void attend_backward(const AttentionRows& rows, const float* of_output, float* of_packed) {
  const int64_t width = rows.channels / rows.heads;
  for (int64_t first = 0; first < rows.channels; first += width)
    Head(rows.packed + first, rows.count, width, rows.channels).backward(of_output + first, of_packed + first);
}

}  // namespace lockstep::ops
