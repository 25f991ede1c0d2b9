#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/core/schema.h"
#include "lib/train/step/flat_parameters.h"

namespace lockstep {

/// How the optimiser treats one parameter.
struct ParameterOptions {
  double lr_factor = 1;
  double weight_decay = 0;

  bool operator==(const ParameterOptions&) const = default;
};

/// The settings that give parameters their own learning rate and weight decay.
struct GroupSettings {
  bool decay_norms_and_biases = true;
  double layer_decay = 1;
  std::vector<std::string> groups;  ///< Each is a YAML map.

  void declare(Schema& schema);
  void check() const;

  /// Returns the options of each of the parameters' entries. Throws an InputError for a group without a parameter.
  std::vector<ParameterOptions> assign(const FlatParameters& parameters, double weight_decay) const;
};

/// One line for the log about each set of parameters with the same options, or none if all have the usual ones.
std::vector<std::string> describe_groups(const FlatParameters& parameters,
                                         const std::vector<ParameterOptions>& options);

}  // namespace lockstep
