#pragma once

#include "lib/comm/world.h"
#include "lib/train/run_settings.h"

namespace lockstep {

/// Checks that all ranks hold the same trainable parameters and buffers. `trainable` is the flat buffer of the model's
/// trainable parameters. Throws if the copies differ, and names the ranks in the minority. Ranks with different
/// hardware or thread counts round the update differently, so each is compared only with ranks of its own kind. Returns
/// whether all ranks are of one kind. Collective.
bool compare_model_states(const torch::nn::Module& model, const at::Tensor& trainable, int64_t step,
                          const RunSettings& settings, World& world);

/// The same check for one tensor.
bool compare_replicas(const at::Tensor& weights, int64_t step, const RunSettings& settings, World& world);

}  // namespace lockstep
