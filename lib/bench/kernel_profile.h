#pragma once

#include <functional>
#include <string>

#include "lib/device/device.h"

namespace lockstep {

/// Calls `take_steps`, which takes `steps` steps and waits for the device, under PyTorch's profiler. Returns a table of
/// the GPU's kernels, or on a CPU of LibTorch's operations, with the slowest first.
std::string profile_kernels(const Device& device, int64_t steps, const std::function<void()>& take_steps);

}  // namespace lockstep
