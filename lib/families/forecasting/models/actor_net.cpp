#include "lib/families/forecasting/models/actor_net.h"

#include <ATen/ATen.h>

#include "lib/ops/constant.h"

namespace lockstep::forecasting {
namespace {

/// Linear, with the corners not aligned. As a matrix product it needs no atomic additions on a GPU.
at::Tensor stretch(const at::Tensor& input, int64_t steps) {
  const int64_t given = input.size(1);
  std::vector<double> matrix(steps * given);
  for (int64_t to = 0; to < steps; ++to) {
    const double from =
        std::max(0.0, (static_cast<double>(to) + 0.5) * static_cast<double>(given) / static_cast<double>(steps) - 0.5);
    const auto before = static_cast<int64_t>(from);
    matrix[to * given + before] += 1 - (from - std::floor(from));
    matrix[to * given + std::min(before + 1, given - 1)] += from - std::floor(from);
  }
  return ops::constant(matrix, input.options())
      .view({1, steps, given})
      .expand({input.size(0), -1, -1})
      .bmm(input)
      .to(input.scalar_type());
}

}  // namespace

ActorNet::Layer::Layer(nn::Module& owner, const std::string& key, int64_t inputs, int64_t outputs, int64_t kernel,
                       int64_t stride)
    : convolution(nn::attach<nn::SequenceConvolution>(owner, key + ".conv", inputs, outputs, kernel, stride)),
      norm(nn::attach<nn::RowNorm>(owner, key + ".norm", outputs)) {}

ActorNet::Block::Block(nn::Module& owner, const std::string& key, int64_t inputs, int64_t outputs, int64_t stride,
                       int64_t shortcut_kernel)
    : first(owner, key + ".first", inputs, outputs, 3, stride), second(owner, key + ".second", outputs, outputs) {
  if (inputs != outputs) shortcut.emplace(owner, key + ".shortcut", inputs, outputs, shortcut_kernel, stride);
}

ActorNet::ActorNet(int64_t width, int64_t strided_kernel) {
  const auto next_key = [&] { return fmt::format("blocks.{}", blocks_.size()); };
  for (int64_t inputs = 3; const int64_t outputs : {32, 64, 128}) {
    const bool halves = !blocks_.empty();
    blocks_.emplace_back(*this, next_key(), inputs, outputs, halves ? 2 : 1, halves ? strided_kernel : 1);
    blocks_.emplace_back(*this, next_key(), outputs, outputs);
    laterals_.emplace_back(*this, fmt::format("laterals.{}", laterals_.size()), outputs, width);
    inputs = outputs;
  }
  blocks_.emplace_back(*this, next_key(), width, width);
}

at::Tensor ActorNet::forward(const at::Tensor& history) const {
  std::vector<at::Tensor> levels(laterals_.size());
  for (size_t i = 0; i < levels.size(); ++i)
    levels[i] = blocks_[2 * i + 1](blocks_[2 * i](i > 0 ? levels[i - 1] : history));
  at::Tensor merged;
  for (size_t i = levels.size(); i-- > 0;)
    merged = laterals_[i](levels[i], !kRelu, merged.defined() ? stretch(merged, levels[i].size(1)) : merged);
  return blocks_.back()(merged).select(1, -1).contiguous();
}

}  // namespace lockstep::forecasting
