#pragma once

#include "lib/train/run_settings.h"

namespace lockstep {

/// Collective. Throws if the ranks' copies of the `weights` differ, and names those in the minority. Ranks of unlike
/// hardware or thread counts round the update differently, and are compared with their like: it returns whether all
/// are of one kind.
bool compare_replicas(const at::Tensor& weights, int64_t step, const RunSettings& job, World& world);

}  // namespace lockstep
