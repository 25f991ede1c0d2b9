#pragma once

#include <ATen/core/Tensor.h>

#include "data_hdf5/batch_plan.h"
#include "data_hdf5/reader.h"
#include "lib/core/schema.h"

namespace lockstep::points {

/// Each cloud is float32 [points, 3].
struct Clouds {
  at::Tensor input;
  at::Tensor target;
};

struct Transforms {
  std::optional<int64_t> input_points;
  std::optional<int64_t> target_points;
  std::string keep = "random";
  bool mirror = true;
  bool resample_validation = false;

  void declare(Schema& schema);
  /// Fills in the unset numbers of points from the training data.
  void resolve(const Description& training_data);

  Clouds apply(const StoredSample& stored, const Draw& draw) const;
};

}  // namespace lockstep::points
