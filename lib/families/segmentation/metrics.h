#pragma once

#include <ATen/core/Tensor.h>

#include <string>

#include "lib/core/json.h"

namespace lockstep::segmentation {

/// Adds pixels to `confusion`, int64 [classes * classes + 1]: true class by predicted class, and then the ignored.
/// `mask` is uint8 and `predicted` int64, of one shape. It reads nothing back from the device.
void count_confusion(const at::Tensor& confusion, const at::Tensor& mask, const at::Tensor& predicted, int64_t classes);

/// "miou", "pixel_accuracy", "class_iou" (null for a class that is neither there nor predicted) and "absent_classes",
/// which is "skip" or "zero". `confusion` is on the CPU.
Json score_confusion(const at::Tensor& confusion, int64_t classes, const std::string& absent_classes);

}  // namespace lockstep::segmentation
