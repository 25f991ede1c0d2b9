#pragma once

#include <ATen/Context.h>

namespace lockstep {

/// While it exists, cuDNN chooses its algorithms by rule and not by timing them. Validation and prediction need that,
/// because their inputs may all differ in size, and each new size would start a search for every convolution.
class WithoutAutotuning {
 public:
  WithoutAutotuning() { at::globalContext().setBenchmarkCuDNN(false); }
  ~WithoutAutotuning() { at::globalContext().setBenchmarkCuDNN(was_on_); }
  WithoutAutotuning(const WithoutAutotuning&) = delete;
  WithoutAutotuning& operator=(const WithoutAutotuning&) = delete;

 private:
  bool was_on_ = at::globalContext().benchmarkCuDNN();
};

}  // namespace lockstep
