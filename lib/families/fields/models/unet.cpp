// A U-Net for grids of one to three axes and of any size. For numbers, it has only its descending half.

#include <ATen/ATen.h>

#include <cmath>

#include "lib/families/fields/models/network.h"
#include "lib/nn/blocks.h"
#include "lib/nn/pointwise.h"
#include "lib/ops/channel_affine.h"
#include "lib/ops/join_blocks.h"

namespace lockstep::fields {
namespace {

using nn::attach;

/// Joins parts of [N, C, grid...] along an axis of the grid, and keeps the channels innermost.
at::Tensor join(std::vector<at::Tensor> parts, int64_t axis) {
  for (at::Tensor& part : parts) part = part.movedim(1, -1);
  return at::cat(parts, axis - 1).movedim(-1, 1);
}

class UNet : public Network {
 public:
  UNet(const Settings& settings, bool predicts_numbers)
      : groups_(settings.norm_groups), axes_(std::ssize(settings.padding)) {
    for (const std::string& padding : settings.padding) is_circular_.push_back(padding == "circular");
    const std::vector<int64_t>& widths = settings.widths;
    for (size_t level = 0; level < widths.size(); ++level)
      down_.push_back(add_block(fmt::format("down.{}", level),
                                level == 0 ? settings.channels.value() : widths[level - 1], widths[level]));
    up_.resize(predicts_numbers ? 0 : widths.size() - 1);
    for (size_t level = up_.size(); level-- > 0;) {
      Shape sizes(axes_ + 2, 2);
      sizes[0] = widths[level + 1];
      sizes[1] = widths[level];
      const double bound = 1 / std::sqrt(count_elements(sizes) / sizes[0]);
      nn::Module& rise = *attach<nn::Module>(*this, fmt::format("rise.{}", level));
      up_[level].weight = rise.register_parameter("weight", at::empty(sizes).uniform_(-bound, bound));
      up_[level].bias = rise.register_parameter("bias", at::empty({widths[level]}).uniform_(-bound, bound));
      up_[level].block = add_block(fmt::format("up.{}", level), 2 * widths[level], widths[level]);
    }
    head_ = attach<nn::Pointwise>(*this, "head", predicts_numbers ? widths.back() : widths[0], settings.outputs.value(),
                                  predicts_numbers ? 0 : static_cast<int>(axes_));
  }

  at::Tensor forward(const at::Tensor& inputs, const at::Tensor& /*keys*/) const override {
    std::vector<at::Tensor> skips;
    skips.reserve(down_.size());
    for (const Block& block : down_) skips.push_back(run(block, skips.empty() ? inputs : halve(skips.back())));
    at::Tensor features = skips.back();
    if (head_->weight.dim() == 2) return head_->forward(nn::global_average(features));
    for (size_t level = up_.size(); level-- > 0;)
      features = run(up_[level].block, rise(up_[level], features, std::exchange(skips[level], {})));
    return head_->forward(features.movedim(1, -1)).movedim(-1, 1);
  }

  at::TensorOptions options() const override { return head_->weight.options(); }

 private:
  struct Unit {
    std::shared_ptr<nn::Convolution> convolution;
    std::shared_ptr<nn::InstanceNorm> norm;  ///< It only holds the group norm's parameters.
  };
  using Block = std::array<Unit, 2>;
  struct Rise {
    at::Tensor weight;
    at::Tensor bias;
    Block block;
  };

  Block add_block(const std::string& key, int64_t inputs, int64_t outputs) {
    Block block;
    for (size_t i = 0; i < block.size(); ++i) {
      block[i].convolution = attach<nn::Convolution>(*this, fmt::format("{}.conv{}", key, i + 1),
                                                     nn::ConvolutionOptions{.inputs = i == 0 ? inputs : outputs,
                                                                            .outputs = outputs,
                                                                            .kernel = 3,
                                                                            .axes = static_cast<int>(axes_),
                                                                            .bias = groups_ == 0});
      if (groups_ > 0) block[i].norm = attach<nn::InstanceNorm>(*this, fmt::format("{}.norm{}", key, i + 1), outputs);
    }
    return block;
  }

  // A circular axis gets a cell of its other end on each side, and the outputs at those cells are dropped. So the
  // convolution itself is always the zero-padded one, for which the tuned kernels are fastest.
  at::Tensor run(const Block& block, at::Tensor features) const {
    const Shape ones(axes_, 1);
    for (const auto& [convolution, norm] : block) {
      for (int64_t axis = 2; axis < features.dim(); ++axis) {
        if (is_circular_[axis - 2])
          features = join({features.narrow(axis, -1, 1), features, features.narrow(axis, 0, 1)}, axis);
      }
      features = ops::convolution(features, convolution->weight, {ones, ones, ones});
      for (int64_t axis = 2; axis < features.dim(); ++axis) {
        if (is_circular_[axis - 2]) features = features.slice(axis, 1, -1);
      }
      features = norm ? ops::group_norm({features, norm->weight, norm->bias, {}, nn::Activation::gelu}, groups_)
                      : ops::channel_affine(
                            {.input = features, .shift = convolution->bias, .activation = nn::Activation::gelu});
    }
    return features;
  }

  /// An axis of odd length gets one more cell: its first if it is circular, and otherwise its last again.
  at::Tensor with_even_sides(at::Tensor features) const {
    for (int64_t axis = 2; axis < features.dim(); ++axis) {
      if (features.size(axis) % 2 != 0)
        features = join({features, features.narrow(axis, is_circular_[axis - 2] ? 0 : -1, 1)}, axis);
    }
    return features;
  }

  at::Tensor halve(const at::Tensor& features) const {
    at::Tensor cells = with_even_sides(features);
    if (axes_ == 2) return ops::average_pool(cells, {.size = 2, .stride = 2});
    cells = cells.movedim(1, -1);
    for (int64_t axis = 1; axis <= axes_; ++axis) cells = cells.unflatten(axis, {-1, 2}).mean(axis + 1);
    return cells.movedim(-1, 1);
  }

  /// A transposed convolution that doubles the grid, and the concatenation with the skip connection.
  at::Tensor rise(const Rise& layer, const at::Tensor& features, const at::Tensor& skip) const {
    const auto in_3d = [&](at::Tensor values) {
      while (values.dim() < 5) values = values.unsqueeze(2);
      return values;
    };
    const at::Tensor filters = in_3d(layer.weight).movedim(1, -1);
    const at::Tensor blocks = ops::linear(in_3d(features).movedim(1, -1), filters.flatten(1).t(),
                                          layer.bias.expand(filters.sizes().slice(1)).flatten());
    at::Tensor joined = ops::join_blocks(blocks.unflatten(4, filters.sizes().slice(1)), in_3d(with_even_sides(skip)));
    while (joined.dim() > skip.dim()) joined = joined.squeeze(2);
    for (int64_t axis = 2; axis < skip.dim(); ++axis) {
      if (skip.size(axis) % 2 != 0) joined = joined.slice(axis, 0, -1);
    }
    return joined;
  }

  int64_t groups_;
  int64_t axes_;
  std::vector<bool> is_circular_;
  std::vector<Block> down_;
  std::vector<Rise> up_;
  std::shared_ptr<nn::Pointwise> head_;
};

}  // namespace

std::shared_ptr<Network> make_unet(const Settings& settings, bool predicts_numbers) {
  return std::make_shared<UNet>(settings, predicts_numbers);
}

}  // namespace lockstep::fields
