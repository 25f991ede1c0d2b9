#pragma once

// What packing has found out about the data. It is stored in the data's attributes, and so in each checkpoint.

#include <ATen/core/Tensor.h>

#include "data_hdf5/grids/grid_output.h"

namespace lockstep::fields {

constexpr const char* kFamilyName = "fields";

/// By channel, over the valid cells of the training split.
struct Statistics {
  std::vector<double> mean;
  std::vector<double> deviation;
};

struct Plan {
  std::string task;  ///< "fields", "next_step" or "numbers"
  /// With "next_step", the inputs that change in time come first, and are also the targets.
  std::vector<grids::VariableForm> inputs;
  std::vector<grids::VariableForm> targets;
  std::string axes;  ///< The text of --axes.
  Shape grid;
  std::vector<bool> is_periodic;
  int64_t latitude_axis = -1;
  double interval = 0;  ///< Between time steps, or 0 if that is not known.
  Statistics of_inputs;
  Statistics of_targets;  ///< With "next_step", those of the changes in one step.
  bool has_missing_targets = false;
  bool fills_gaps = false;  ///< Whether some target is valid in a cell where all inputs are missing.

  bool is_series() const { return task == "next_step"; }
  bool has_numbers() const { return task == "numbers"; }

  /// A record is one time step of one sample: its "name", "group" (its trajectory), "step", "latitudes" and "inputs",
  /// and its "targets" unless the task is "next_step". The last two are float32 in physical units, with NaN if missing.
  Description describe() const;
  static Plan of(const Description& description);
};

std::vector<std::string> channel_names(std::span<const grids::VariableForm> variables);

Record make_record(const std::string& name, int64_t group, int64_t step, std::span<const float> latitudes);
/// A view of a float32 array, which must outlive it.
at::Tensor view_of(Array& array);

}  // namespace lockstep::fields
