#pragma once

#include <ATen/core/Tensor.h>

#include <string>

#include "lib/core/json.h"
#include "lib/family/score_details.h"

namespace lockstep::segmentation {

/// Adds pixels to `confusion`, int64 [classes * classes + 1]: a matrix of true class by predicted class, followed by
/// the number of ignored pixels. `mask` is uint8 and `predicted` int64, of one shape. It reads nothing back from the
/// device.
void count_confusion(const at::Tensor& confusion, const at::Tensor& mask, const at::Tensor& predicted, int64_t classes);

/// Returns "miou", "pixel_accuracy", "class_iou" (null for a class that is neither in the masks nor predicted) and
/// "absent_classes", which is "skip" or "zero". `confusion` is on the CPU.
Json score_confusion(const at::Tensor& confusion, int64_t classes, const std::string& absent_classes);
/// The same from count_overlaps().
Json score_overlaps(const at::Tensor& overlaps, const std::string& absent_classes);

/// Maps a confusion matrix to [3, classes]: the pixels of each class that are predicted rightly, that have it as their
/// label, and that have it as their prediction.
at::Tensor count_overlaps(const at::Tensor& matrix);

/// The details that `trainer eval` and `trainer score` share. `overlaps` is float64 [images, 3, classes].
Json describe_images(const at::Tensor& overlaps, const Confusion& confusion);

}  // namespace lockstep::segmentation
