#include "lib/train/step/lowered_copy.h"

#include <ATen/ATen.h>

namespace lockstep {

LoweredCopy::LoweredCopy(const FlatParameters& parameters, at::ScalarType type)
    : parameters_(parameters), values_(at::empty_like(parameters.values(), type)) {}

void LoweredCopy::refresh() {
  // LibTorch counts the writes to each tensor as its version. The optimiser's kernel bypasses that count.
  int64_t writes = parameters_.values()._version();
  for (const FlatParameters::Entry& entry : parameters_.entries()) writes += entry.parameter._version();
  if (std::exchange(writes_seen_, writes) != writes) values_.copy_(parameters_.values());
}

}  // namespace lockstep
