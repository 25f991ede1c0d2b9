#include "lib/families/volume/models/segmamba.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <cmath>

#include "lib/core/bytes.h"
#include "lib/families/volume/models/mamba.h"
#include "lib/nn/blocks.h"
#include "lib/nn/pointwise.h"
#include "lib/nn/recompute.h"
#include "lib/ops/channel_affine.h"
#include "lib/ops/constant.h"
#include "lib/ops/join_blocks.h"

namespace lockstep::volume {
namespace {

using nn::Activation;
using nn::attach;

constexpr int kStages = 4;
constexpr int kSlicesOfFirstStage = 64;

/// PyTorch's default initialisation.
at::Tensor initialised(const at::Tensor& weight) {
  const double bound = 1 / std::sqrt(weight[0].numel());
  weight.detach().uniform_(-bound, bound);
  return weight;
}

/// activation(norm(features) + residual), with an instance norm that has no parameters.
at::Tensor normalised(const at::Tensor& features, Activation activation = Activation::none,
                      const at::Tensor& residual = {}) {
  const at::TensorOptions options = features.options().dtype(at::promote_types(features.scalar_type(), at::kFloat));
  const auto all = [&](double value) { return ops::constant(std::vector(features.size(1), value), options); };
  return ops::instance_norm({features, all(1), all(0), residual, activation});
}

/// A convolution and an instance norm.
class Unit {
 public:
  Unit(nn::Module& owner, const std::string& key, int64_t inputs, int64_t outputs, int64_t kernel,
       bool has_bias = false)
      : convolution_(attach<nn::Convolution>(
            owner, key, nn::ConvolutionOptions{.inputs = inputs, .outputs = outputs, .kernel = kernel, .axes = 3})) {
    initialised(convolution_->weight);
    // The norm would take the bias away again, so it is only stored.
    if (has_bias) convolution_->register_parameter("bias", at::zeros({outputs}), /*requires_grad=*/false);
  }

  at::Tensor operator()(const at::Tensor& input, Activation activation, const at::Tensor& residual = {}) const {
    return normalised(convolution_->forward(input), activation, residual);
  }

 private:
  std::shared_ptr<nn::Convolution> convolution_;
};

/// The paper calls it gated spatial convolution, but the published network adds the branches.
class SpatialBlock : public nn::Module {
 public:
  explicit SpatialBlock(int64_t width)
      : first_(*this, "proj", width, width, 3, /*has_bias=*/true),
        second_(*this, "proj2", width, width, 3, /*has_bias=*/true),
        beside_(*this, "proj3", width, width, 1, /*has_bias=*/true),
        last_(*this, "proj4", width, width, 1, /*has_bias=*/true) {}

  at::Tensor forward(const at::Tensor& input) const {
    const at::Tensor wide = second_(first_(input, Activation::relu), Activation::relu);
    return input + last_(wide + beside_(input, Activation::relu), Activation::relu);
  }

 private:
  Unit first_;
  Unit second_;
  Unit beside_;
  Unit last_;
};

/// The side branch through which a stage feeds the decoder.
class Tap : public nn::Module {
 public:
  explicit Tap(int64_t width)
      : widen_(attach<nn::Pointwise>(*this, "fc1", width, 2 * width, 3)),
        narrow_(attach<nn::Pointwise>(*this, "fc2", 2 * width, width, 3)) {}

  at::Tensor forward(const at::Tensor& input) const {
    const at::Tensor hidden = widen_->forward(normalised(input).movedim(1, -1));
    return narrow_->forward(ops::activate(hidden, Activation::gelu)).movedim(-1, 1);
  }

 private:
  std::shared_ptr<nn::Pointwise> widen_;
  std::shared_ptr<nn::Pointwise> narrow_;
};

class Residual : public nn::Module {
 public:
  Residual(int64_t inputs, int64_t outputs)
      : first_(*this, "conv1.conv", inputs, outputs, 3), second_(*this, "conv2.conv", outputs, outputs, 3) {
    if (inputs != outputs) shortcut_.emplace(*this, "conv3.conv", inputs, outputs, 1);
  }

  at::Tensor forward(const at::Tensor& input) const {
    const at::Tensor hidden = first_(input, Activation::leaky_relu);
    return second_(hidden, Activation::leaky_relu, shortcut_ ? (*shortcut_)(input, Activation::none) : input);
  }

 private:
  Unit first_;
  Unit second_;
  std::optional<Unit> shortcut_;
};

class Up : public nn::Module {
 public:
  explicit Up(int64_t width)
      : weight_(attach<nn::Module>(*this, "transp_conv.conv")
                    ->register_parameter("weight", initialised(at::empty({2 * width, width, 2, 2, 2})))),
        block_(attach<Residual>(*this, "conv_block", 2 * width, width)) {}

  at::Tensor forward(const at::Tensor& input, const at::Tensor& skip) const {
    const at::Tensor filters = weight_.movedim(1, -1);
    const at::Tensor blocks = ops::linear(input.movedim(1, -1), filters.flatten(1).t());
    return block_->forward(ops::join_blocks(blocks.unflatten(4, filters.sizes().slice(1)), skip));
  }

 private:
  at::Tensor weight_;
  std::shared_ptr<Residual> block_;
};

// The modules are registered in the order of the forward pass, so that the gradient buckets fill one after another.
class SegMamba : public Network {
 public:
  explicit SegMamba(const SegMambaOptions& options) : recomputes_(options.recomputes) {
    for (int s = 0; s < kStages; ++s) {
      const int64_t width = options.width << s;
      Stage& stage = stages_[s];
      stage.down = attach<nn::Convolution>(*this, fmt::format("vit.downsample_layers.{}.{}", s, s == 0 ? 0 : 1),
                                           nn::ConvolutionOptions{.inputs = s == 0 ? options.channels : width / 2,
                                                                  .outputs = width,
                                                                  .kernel = s == 0 ? 7 : 2,
                                                                  .stride = 2,
                                                                  .axes = 3,
                                                                  .bias = true,
                                                                  .pads = s == 0});
      stage.spatial = attach<SpatialBlock>(*this, fmt::format("vit.gscs.{}", s), width);
      for (int64_t j = 0; j < options.depths.at(s); ++j)
        stage.layers.push_back(
            attach<MambaLayer>(*this, fmt::format("vit.stages.{}.{}", s, j), width, kSlicesOfFirstStage >> s));
      stage.tap = attach<Tap>(*this, fmt::format("vit.mlps.{}", s), width);
    }
    for (int level = 0; level <= kStages; ++level) {
      const int64_t width = options.width << level;
      encoders_[level] = attach<Residual>(*this, fmt::format("encoder{}.layer", level + 1),
                                          level == 0 ? options.channels : width / 2, width);
    }
    for (int level = kStages - 1; level >= 0; --level)
      decoders_[level] = attach<Up>(*this, fmt::format("decoder{}", level + 2), options.width << level);
    last_ = attach<Residual>(*this, "decoder1.layer", options.width, options.width);
    head_ = attach<nn::Pointwise>(*this, "out.conv.conv", options.width, options.outputs, 3);
  }

  std::vector<at::Tensor> forward(const at::Tensor& images, size_t /*heads*/) const override {
    std::array<at::Tensor, kStages + 1> skips{images.to(options())};
    at::Tensor features = skips[0];
    for (int s = 0; s < kStages; ++s) {
      const Stage& stage = stages_[s];
      features = run(*stage.spatial, stage.down->forward(s == 0 ? features : normalised(features)));
      for (const auto& layer : stage.layers) features = run(*layer, features);
      skips[s + 1] = run(*stage.tap, features);
    }
    skips[0] = run(*encoders_[0], skips[0]);
    for (int level = 1; level <= kStages; ++level) skips[level] = encoders_[level]->forward(skips[level]);
    features = skips[kStages];
    for (int level = kStages - 1; level >= 0; --level)
      features = decoders_[level]->forward(features, std::exchange(skips[level], {}));
    return {with_outputs_first(head_->forward(last_->forward(features).movedim(1, -1)).to(options()))};
  }

  at::TensorOptions options() const override { return head_->weight.options(); }

 private:
  struct Stage {
    std::shared_ptr<nn::Convolution> down;
    std::shared_ptr<SpatialBlock> spatial;
    std::vector<std::shared_ptr<MambaLayer>> layers;
    std::shared_ptr<Tap> tap;
  };

  /// For the blocks that store much and compute little.
  template <class Block>
  at::Tensor run(const Block& block, const at::Tensor& input) const {
    if (!recomputes_) return block.forward(input);
    return nn::recomputed(block, [&block](at::TensorList given) { return block.forward(given[0]); }, {input});
  }

  bool recomputes_;
  std::array<Stage, kStages> stages_;
  std::array<std::shared_ptr<Residual>, kStages + 1> encoders_;  // The highest resolution is first.
  std::array<std::shared_ptr<Up>, kStages> decoders_;
  std::shared_ptr<Residual> last_;
  std::shared_ptr<nn::Pointwise> head_;
};

}  // namespace

std::shared_ptr<Network> make_segmamba(const SegMambaOptions& options) { return std::make_shared<SegMamba>(options); }

// Each side is halved four times, and the last stage's voxels must then divide into its slices.
Extent segmamba_patch(const Extent& wanted) {
  constexpr int64_t kReduction = 1 << kStages;
  constexpr int64_t kSlices = kSlicesOfFirstStage >> (kStages - 1);
  Extent best{};
  for (int64_t more = 0; more < kSlices * kSlices * kSlices; ++more) {
    const Extent last{divide_up(wanted[0], kReduction) + more / kSlices / kSlices,
                      divide_up(wanted[1], kReduction) + more / kSlices % kSlices,
                      divide_up(wanted[2], kReduction) + more % kSlices};
    const auto cost = [](const Extent& size) { return std::pair(count_voxels(size), std::ranges::max(size)); };
    if (count_voxels(last) % kSlices == 0 && (best[0] == 0 || cost(last) < cost(best))) best = last;
  }
  return {best[0] * kReduction, best[1] * kReduction, best[2] * kReduction};
}

}  // namespace lockstep::volume
