#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <string_view>

#include "lib/core/error.h"

namespace lockstep::ops {

/// Returns this thread's current cudaStream_t, on which LibTorch queues its operations.
void* current_stream(at::Device device);

template <class Problem>
void run_on_gpu(at::Device device, const Problem& problem) {
  if (const char* error = launch(problem, current_stream(device))) fail("{}", error);
}

/// Self-tests a GPU kernel. None of our kernels has yet been run on a real GPU, so each process compares each kernel
/// once with the reference on the CPU. If `agrees` returns false or throws, this warns and returns false. It waits for
/// the GPU, so a kernel's first use must not be during a CUDA graph capture.
bool passes_its_trial(std::string_view kernel, const std::function<bool()>& agrees);

}  // namespace lockstep::ops
