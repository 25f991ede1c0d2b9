#pragma once

// What the step must know, and the log must say, about a model from the user's file.

#include <torch/nn/module.h>

#include <optional>
#include <string>

#include "lib/report/log.h"

namespace lockstep {

/// Why the model's steps cannot be replayed as a CUDA graph, if they cannot.
std::optional<std::string> why_model_cannot_replay(const torch::nn::Module& model);

/// Logs the tuned share of an exported model's arithmetic, its loss and its warnings.
void describe_exported_model(const torch::nn::Module& model, Log& log);

/// Warns of the outputs that a TorchScript model has returned in training and that no loss uses.
void warn_of_dropped_outputs(const torch::nn::Module& model, Log& log);

}  // namespace lockstep
