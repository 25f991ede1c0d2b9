#pragma once

#include <torch/nn/module.h>

#include "lib/weights/named_tensors.h"

namespace lockstep {

/// Gives a model its device and number type, and its convolution weights the layout with channels innermost.
void prepare_model(torch::nn::Module& model, at::Device device, at::ScalarType type);

/// Parameters and buffers under PyTorch's keys, sharing the model's memory.
NamedTensors model_state(const torch::nn::Module& model);

}  // namespace lockstep
