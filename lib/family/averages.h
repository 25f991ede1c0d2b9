// Small steps of losses and metrics that several families share.
#pragma once

#include <ATen/ATen.h>

#include "lib/core/json.h"
#include "lib/family/family.h"

namespace lockstep {

/// The loss terms of a family in which each term is a mean over the samples of the global batch.
inline Terms means_over_samples(const Sums& sums, const Counts& counts) {
  Terms terms;
  for (const auto& [name, sum] : sums) terms[name] = sum / counts.at("samples");
  return terms;
}

/// Converts a vector of per-class metrics on the CPU to a JSON list, with null where a metric is undefined (NaN).
inline Json list_class_metrics(const at::Tensor& values) {
  Json list = Json::array();
  for (const at::Tensor& value : values.unbind())
    list.push_back(value.isnan().item<bool>() ? Json() : Json(value.item<double>()));
  return list;
}

}  // namespace lockstep
