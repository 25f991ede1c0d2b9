#pragma once

// The inner loops of depthwise convolution. They read packed lines: the channels are cut into strips of kStrip, and
// each strip of a line is one run of floats, [pixels, kStrip].

#include <cstddef>
#include <span>

namespace lockstep::simd {

constexpr size_t kStrip = 16;
/// The loops may read this many pixels past the last output's, times the step between two outputs.
constexpr size_t kPixelsOverread = 4;

/// A line of an image in the tensor's own layout.
struct ImageLine {
  void* values;
  bool is_bf16;
  size_t pixels;
  size_t channels;
  size_t pixel_stride;  ///< In values.
};

/// One filter tap, applied along a line.
struct LineTap {
  const float* source;  ///< The pixel that the first output reads, in the first strip of a packed line.
  size_t index;         ///< The tap's place in a filter.
};

struct LineTaps {
  std::span<const LineTap> taps;
  size_t source_strip;  ///< The number of floats from one strip of the source to the next.
  size_t step;          ///< The number of source pixels from one output to the next: 1 or 2.
  float* filters;       ///< [strips, filter_size, kStrip]
  size_t filter_size;
};

/// Copies a line to `packed`, whose strips are `strip_stride` floats apart.
void pack_line(const ImageLine& line, float* packed, size_t strip_stride);

/// Sets each pixel of `output` to the sum of its taps' products.
void apply_taps(const LineTaps& taps, const ImageLine& output);

/// Adds the gradient of each tap to `taps.filters`, given the gradient of the output.
void differentiate_taps(const LineTaps& taps, const ImageLine& grad_output);

}  // namespace lockstep::simd
