#pragma once

#include <torch/nn/module.h>

#include "lib/weights/named_tensors.h"

namespace lockstep {

/// Moves a model to its device and floating-point type, and stores its convolution weights with channels last.
void prepare_model(torch::nn::Module& model, at::Device device, at::ScalarType type);

/// The state dict: all parameters and buffers under PyTorch's keys. The tensors share the model's memory.
NamedTensors model_state(const torch::nn::Module& model);

/// Leaves out the tensors that a checkpoint needs but the state dict of a user's class does not have, such as the
/// parameters of its loss.
NamedTensors without_private_tensors(NamedTensors state);

/// What a checkpoint must carry besides the state to rebuild the model. It is empty unless the model is exported.
std::string graph_for_checkpoints(const torch::nn::Module& model);

}  // namespace lockstep
