#pragma once

// The arithmetic behind upsampled_loss.h, on plain memory.

#include <cmath>
#include <cstdint>

#include "lib/ops/gpu/on_both.h"

namespace lockstep::kernels {

/// The two pixels of the small map between which a pixel of the large map lies.
struct Between {
  int low;
  int high;
  float share;  ///< The interpolation weight of `high`.

  LOCKSTEP_ON_BOTH Between(int pixel, int small, int large) {
    const float place =
        fmaxf((static_cast<float>(pixel) + 0.5F) * (static_cast<float>(small) / static_cast<float>(large)) - 0.5F, 0);
    low = static_cast<int>(place) < small ? static_cast<int>(place) : small - 1;
    high = low + 1 < small ? low + 1 : low;
    share = place - static_cast<float>(low);
  }

  LOCKSTEP_ON_BOTH float weight_of(int index) const {
    return (index == low ? 1 - share : 0) + (index == high ? share : 0);
  }
};

struct UpsampledLoss {
  int images;
  int classes;
  int rows;  ///< `rows` and `columns` are the size of the logits.
  int columns;
  int height;  ///< `height` and `width` are the size of the labels.
  int width;
  const float* logits;    ///< [images, rows, columns, classes]
  const uint8_t* labels;  ///< [images, height, width]; labels of `classes` or more are ignored.
};

/// The CPU kernel, for the pixels of one image that interpolate between logit rows `row` and `row + 1`. Returns their
/// loss, and writes the gradient of those two rows, [2, columns, classes]. For the last row, both are the same row.
double loss_below_row(const UpsampledLoss& problem, int image, int row, float* gradients);

/// The GPU kernel: first one thread per pixel, then `parts` threads per logit, so that no two threads add to one
/// address.
struct GpuUpsampledLoss : UpsampledLoss {
  int parts;
  float* log_sums;   ///< [images, height, width]
  float* losses;     ///< [images, height, width]
  float* gradients;  ///< [parts, images, rows, columns, classes], to be summed over the parts.

  LOCKSTEP_ON_BOTH int64_t pixels() const { return int64_t{images} * height * width; }
  LOCKSTEP_ON_BOTH int64_t gradient_values() const { return int64_t{parts} * images * rows * columns * classes; }

  LOCKSTEP_ON_BOTH float logit(int64_t image, const Between& down, const Between& across, int k) const {
    const float* upper = logits + (image * rows + down.low) * columns * classes + k;
    const float* lower = logits + (image * rows + down.high) * columns * classes + k;
    const int left = across.low * classes;
    const int right = across.high * classes;
    const float above = upper[left] + across.share * (upper[right] - upper[left]);
    return above + down.share * (lower[left] + across.share * (lower[right] - lower[left]) - above);
  }

  LOCKSTEP_ON_BOTH void measure_pixel(int64_t pixel) const {
    const Between across(static_cast<int>(pixel % width), columns, width);
    const Between down(static_cast<int>(pixel / width % height), rows, height);
    const int64_t image = pixel / width / height;
    float largest = -INFINITY;
    for (int k = 0; k < classes; ++k) largest = fmaxf(largest, logit(image, down, across, k));
    float sum = 0;
    for (int k = 0; k < classes; ++k) sum += expf(logit(image, down, across, k) - largest);
    log_sums[pixel] = largest + logf(sum);
    losses[pixel] = labels[pixel] < classes ? log_sums[pixel] - logit(image, down, across, labels[pixel]) : 0;
  }

  /// A lower bound on the pixels that depend on the logit at `index`. An exclusive upper bound is first_pixel(index +
  /// 2) + 2.
  LOCKSTEP_ON_BOTH static int first_pixel(int index, int small, int large) {
    const int64_t pixel = (int64_t{2} * index - 1) * large / (2 * small) - 1;
    return static_cast<int>(pixel > 0 ? pixel : 0);
  }

  LOCKSTEP_ON_BOTH void gather_gradient(int64_t value) const {
    const auto k = static_cast<int>(value % classes);
    const auto column = static_cast<int>(value / classes % columns);
    const auto row = static_cast<int>(value / classes / columns % rows);
    const int64_t image = value / classes / columns / rows % images;
    const auto part = static_cast<int>(value / classes / columns / rows / images);
    const int bottom = first_pixel(row + 2, rows, height) + 2;
    const int left = first_pixel(column, columns, width);
    const int right = first_pixel(column + 2, columns, width) + 2;
    float sum = 0;
    for (int y = first_pixel(row, rows, height) + part; y < bottom && y < height; y += parts) {
      const Between down(y, rows, height);
      float of_row = 0;
      for (int x = left; x < right && x < width; ++x) {
        const int64_t pixel = (image * height + y) * width + x;
        if (labels[pixel] >= classes) continue;
        const Between across(x, columns, width);
        const float chance = expf(logit(image, down, across, k) - log_sums[pixel]);
        of_row += across.weight_of(column) * (labels[pixel] == k ? chance - 1 : chance);
      }
      sum += down.weight_of(row) * of_row;
    }
    gradients[value] = sum;
  }
};

const char* launch(const GpuUpsampledLoss& problem, void* stream);

}  // namespace lockstep::kernels
