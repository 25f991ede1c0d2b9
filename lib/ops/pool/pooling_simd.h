#pragma once

// The kernels of pooling.h, for channels-last images. Each call computes one line of its result. Lines are numbered
// consecutively across the images.

#include <cstdint>

namespace lockstep::simd {

struct Pooling {
  int64_t size;
  int64_t stride;
  int64_t padding;
  int64_t channels;
  int64_t height;
  int64_t width;
  int64_t output_height;
  int64_t output_width;
  bool is_bf16;
  void* input;   ///< In the backward pass, its gradient.
  void* output;  ///< In the backward pass, its gradient.
  /// For each output of a maximum, the position in the window that it came from. Null for an average.
  uint8_t* winners;
};

void pool_line(const Pooling& pooling, int64_t output_line);
void pool_line_backward(const Pooling& pooling, int64_t input_line);

}  // namespace lockstep::simd
