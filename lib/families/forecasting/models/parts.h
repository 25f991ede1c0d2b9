#pragma once

// The small building blocks that the networks are made of. Each registers its layers with an owner, under `key`.

#include "lib/nn/blocks.h"
#include "lib/nn/rows.h"

namespace lockstep::forecasting {

constexpr bool kRelu = true;
constexpr bool kBias = true;

/// A linear map and a norm.
struct Unit {
  Unit(nn::Module& owner, const std::string& key, int64_t inputs, int64_t outputs, bool has_bias = false)
      : linear(nn::attach<nn::RowLinear>(owner, key + ".linear", inputs, outputs, has_bias)),
        norm(nn::attach<nn::RowNorm>(owner, key + ".norm", outputs)) {}

  at::Tensor operator()(const at::Tensor& input, bool relu, const at::Tensor& residual = {}) const {
    return norm->forward(linear->forward(input), relu, residual);
  }

  std::shared_ptr<nn::RowLinear> linear;
  std::shared_ptr<nn::RowNorm> norm;
};

/// Two units and a shortcut. The shortcut is a third unit if the width changes, and otherwise the identity.
struct Residual {
  Residual(nn::Module& owner, const std::string& key, int64_t inputs, int64_t outputs, bool has_bias = false)
      : first(owner, key + ".first", inputs, outputs, has_bias),
        second(owner, key + ".second", outputs, outputs, has_bias) {
    if (inputs != outputs) shortcut.emplace(owner, key + ".shortcut", inputs, outputs, has_bias);
  }

  at::Tensor operator()(const at::Tensor& input) const {
    return (*this)(input, [&](const nn::RowLinear& linear) { return linear.forward(input); });
  }
  /// For a caller that applies the linear layers to the input itself, as apply(linear). `input` is used only if there
  /// is no third unit.
  template <class Apply>
  at::Tensor operator()(const at::Tensor& input, const Apply& apply) const {
    return second(first.norm->forward(apply(*first.linear), kRelu), kRelu,
                  shortcut ? shortcut->norm->forward(apply(*shortcut->linear), !kRelu) : input);
  }

  Unit first;
  Unit second;
  std::optional<Unit> shortcut;
};

/// Encodes a vector in the plane as features.
struct Position {
  Position(nn::Module& owner, const std::string& key, int64_t width)
      : first(nn::attach<nn::RowLinear>(owner, key + ".first", 2, width, kBias)),
        second(owner, key + ".second", width, width) {}

  at::Tensor operator()(const at::Tensor& vectors, bool relu, const at::Tensor& residual = {}) const {
    return second(first->forward_exactly(vectors, kRelu), relu, residual);
  }

  std::shared_ptr<nn::RowLinear> first;
  Unit second;
};

/// Makes `count` parts, under the keys KEY.0, KEY.1 and so on.
template <class Part, class... Arguments>
std::vector<Part> several(int64_t count, nn::Module& owner, const std::string& key, const Arguments&... arguments) {
  std::vector<Part> parts;
  parts.reserve(count);
  for (int64_t i = 0; i < count; ++i) parts.emplace_back(owner, key + "." + std::to_string(i), arguments...);
  return parts;
}

}  // namespace lockstep::forecasting
