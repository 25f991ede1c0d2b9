#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <string_view>

#include "lib/core/error.h"

namespace lockstep::ops {

/// The cudaStream_t on which LibTorch's operations go for this thread.
void* current_stream(at::Device device);

template <class Problem>
void run_on_gpu(at::Device device, const Problem& problem) {
  if (const char* error = launch(problem, current_stream(device))) fail("{}", error);
}

/// No kernel of ours has yet run on a card, so each process tries each once against the reference on the CPU. Warns if
/// `agrees` returns false or throws. It waits for the GPU, so the first use of a kernel must not be in a capture.
bool passes_its_trial(std::string_view kernel, const std::function<bool()>& agrees);

}  // namespace lockstep::ops
