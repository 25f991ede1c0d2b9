#pragma once

// parity.cpp runs on the simulated GPU with on_fibres.cpp, and on a real one with on_gpu.cpp.

#include <ATen/core/Tensor.h>

#include <functional>
#include <vector>

#include "lib/device/device.h"

namespace lockstep::test {

using Tensors = std::vector<at::Tensor>;

inline const Device& first_gpu() {
  static const auto* const device = new Device(0, gpu::survey().cards.at(0));
  return *device;
}

/// Runs `kernels` several times, checks that all runs give the same bits, and returns the results on the CPU.
Tensors run_repeatedly(const std::function<Tensors()>& kernels);

inline Tensors on_cpu(Tensors tensors) {
  for (at::Tensor& tensor : tensors) tensor = tensor.detach().cpu();
  return tensors;
}

inline bool are_equal(const Tensors& one, const Tensors& other) {
  return std::ranges::equal(one, other, [](const at::Tensor& a, const at::Tensor& b) { return a.equal(b); });
}

}  // namespace lockstep::test
