#include "lib/ops/support/kept_weights.h"

#include <map>

#include "lib/ops/packed_weights.h"

namespace lockstep::ops {
namespace {

struct KeptWeights {
  int keepers = 0;
  std::map<std::vector<int64_t>, at::Tensor> packed;
};

// On the CPU, the backward pass runs on the thread that calls backward().
thread_local KeptWeights kept;

}  // namespace

KeepPackedWeights::KeepPackedWeights() { ++kept.keepers; }

KeepPackedWeights::~KeepPackedWeights() {
  if (--kept.keepers == 0) kept.packed.clear();
}

bool is_parameter(const at::Tensor& weight) {
  const at::TensorBase& whole = weight.is_view() ? weight._base() : weight;
  return whole.is_leaf() && whole.requires_grad();
}

bool keeps_packed_weights() { return kept.keepers > 0; }

at::Tensor& kept_weights(const std::vector<int64_t>& identity) { return kept.packed[identity]; }

}  // namespace lockstep::ops
