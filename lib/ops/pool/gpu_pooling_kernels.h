#pragma once

// The GPU kernels of max pooling. Maps are [images, height, width, channels] and aligned to kWideBytes.

#include "lib/ops/gpu/number_type.h"

namespace lockstep::kernels {

struct PoolingShape {
  NumberType type;
  int images;
  int channels;
  int height;
  int width;
  int pooled_height;
  int pooled_width;
  int size;
  int stride;
  int padding;
};

struct GpuMaxPool {
  PoolingShape shape;
  const void* input;
  void* output;
  uint8_t* winners;  ///< For each output, the position of the maximum within its window.
};

/// Each input collects the gradients of the windows that it won, so no two threads add to the same address.
struct GpuMaxPoolGradient {
  PoolingShape shape;
  const void* gradient;
  const uint8_t* winners;
  void* result;
};

const char* launch(const GpuMaxPool& problem, void* stream);
const char* launch(const GpuMaxPoolGradient& problem, void* stream);

}  // namespace lockstep::kernels
