#pragma once

#include <cstddef>
#include <cstdint>

namespace lockstep::simd {

/// out[i] = sum over t of weights[t] * rows[t * stride + i], for i < count.
void blend_rows(const uint8_t* rows, size_t stride, const float* weights, int taps, size_t count, float* out);

/// Pixel p of `out` = sum over t of weights[p * taps + t] * pixel (first[p] + t) of `row`, rounded. With 3 channels
/// it reads one float past the last pixel. `scratch` holds pixels * channels + 1 floats.
void blend_pixels(const float* row, int channels, const int* first, const float* weights, int taps, size_t pixels,
                  float* scratch, uint8_t* out);

}  // namespace lockstep::simd
