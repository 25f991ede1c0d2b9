#pragma once

// What the two forms of VectorNet share.

#include "lib/families/forecasting/models/forecaster.h"
#include "lib/families/forecasting/models/parts.h"
#include "lib/ops/row_program.h"
#include "lib/ops/segments.h"

namespace lockstep::forecasting {

using Value = ops::RowProgram::Value;

inline Value append(ops::RowProgram& program, const nn::RowLinear& linear, Value in) {
  return program.linear(in, linear.weight, linear.bias);
}

inline Value append(ops::RowProgram& program, const nn::RowNorm& norm, Value in, bool relu,
                    std::optional<Value> residual = {}) {
  return program.norm(in, norm.weight, norm.bias, relu, residual);
}

/// Self-attention within segments. One linear layer with a bias gives the queries, keys and values, and there is no
/// output projection.
struct SelfAttention {
  SelfAttention(nn::Module& owner, const std::string& key, int64_t inputs, int64_t width, int64_t heads)
      : packed(nn::attach<nn::RowLinear>(owner, key + ".qkv", inputs, 3 * width, kBias)), heads(heads) {}

  at::Tensor operator()(const at::Tensor& input, const at::Tensor& segments) const {
    return ops::segment_attention(packed->forward(input), segments, heads).to(input.scalar_type());
  }

  std::shared_ptr<nn::RowLinear> packed;
  int64_t heads;
};

/// Returns the observed steps at which a track has a position.
inline std::vector<int64_t> observed_steps(const Track& track, const Horizon& horizon) {
  std::vector<int64_t> steps;
  for (int64_t step = 0; step < horizon.observed; ++step) {
    if (track.places[step].is_present()) steps.push_back(step);
  }
  return steps;
}

inline double one_if(bool flag) { return flag ? 1 : 0; }

}  // namespace lockstep::forecasting
