#pragma once

#include <torch/nn/module.h>

#include <string>
#include <vector>

#include "lib/core/schema.h"

namespace lockstep {

struct FreezeSettings {
  std::vector<std::string> freeze;
  std::vector<std::string> unfreeze;

  void declare(Schema& schema);

  /// Stops the gradients of the parameters that the patterns select, and puts the batch norms whose running statistics
  /// they select into evaluation mode for good. Returns a line for the log, which is empty without patterns. Throws an
  /// InputError for a pattern that matches nothing.
  std::string apply(torch::nn::Module& model) const;
};

}  // namespace lockstep
