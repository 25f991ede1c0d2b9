#pragma once

#include "lib/core/schema.h"
#include "lib/family/family.h"

namespace lockstep::points {

struct Metrics {
  double fscore_distance = 0.01;
  bool unit_sphere = false;

  void declare(Schema& schema);

  static ScoreLayout layout();
  /// Returns the metrics of one sample, as float64 [1, columns]. The clouds are [1, points, 3], and `category` and
  /// `loss` are scalars.
  at::Tensor score(const at::Tensor& input, const at::Tensor& output, const at::Tensor& target,
                   const at::Tensor& category, const at::Tensor& loss) const;
  /// Returns the mean of each metric over all samples, and over the samples of each category.
  static Json summarise(const at::Tensor& rows);
};

}  // namespace lockstep::points
