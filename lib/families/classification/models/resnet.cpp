#include "lib/families/classification/models/resnet.h"

#include <ATen/ATen.h>

#include <map>

#include "lib/core/error.h"
#include "lib/nn/blocks.h"
#include "lib/nn/dropout.h"

namespace lockstep::classification {
namespace {

using nn::Activation;

struct Design {
  std::vector<int64_t> blocks;
  bool bottleneck = false;
  std::vector<int64_t> widths = {64, 128, 256, 512};
  int64_t stem_kernel = 7;
  int64_t stem_stride = 2;
  bool pools_stem = true;
};

const std::map<std::string, Design>& published_designs() {
  static const std::map<std::string, Design> designs = {{"resnet18", {{2, 2, 2, 2}}},
                                                        {"resnet34", {{3, 4, 6, 3}}},
                                                        {"resnet50", {{3, 4, 6, 3}, true}},
                                                        {"resnet101", {{3, 4, 23, 3}, true}},
                                                        {"resnet152", {{3, 8, 36, 3}, true}}};
  return designs;
}

Design design_for(const ModelSettings& settings) {
  if (published_designs().contains(settings.arch)) return published_designs().at(settings.arch);
  const auto blocks = settings.blocks.empty() ? std::vector<int64_t>(settings.widths.size(), 1) : settings.blocks;
  if (settings.widths.empty() || blocks.size() != settings.widths.size()) {
    bad_input(
        "model.widths has {} stages and model.blocks {}; they must have the same number of stages, and at least one",
        settings.widths.size(), blocks.size());
  }
  return {.blocks = blocks,
          .widths = settings.widths,
          .stem_kernel = 3,
          .stem_stride = settings.stem_stride,
          .pools_stem = false};
}

std::vector<nn::ConvolutionOptions> block_chain(bool bottleneck, int64_t inputs, int64_t width, int64_t stride) {
  if (bottleneck) return {{inputs, width, 1}, {width, width, 3, stride}, {width, 4 * width, 1}};
  return {{inputs, width, 3, stride}, {width, width, 3}};
}

class ResNet : public Classifier {
 public:
  ResNet(const Design& design, const ModelSettings& settings)
      : stem_(*this, "conv1", "bn1",
              {settings.channels.value(), design.widths.front(), design.stem_kernel, design.stem_stride}),
        pools_stem_(design.pools_stem) {
    int64_t channels = design.widths.front();
    for (size_t stage = 0; stage < design.widths.size(); ++stage) {
      const auto layer = register_module(fmt::format("layer{}", stage + 1), std::make_shared<nn::Module>());
      for (int64_t i = 0; i < design.blocks[stage]; ++i) {
        const int64_t stride = stage > 0 && i == 0 ? 2 : 1;
        const auto chain = block_chain(design.bottleneck, channels, design.widths[stage], stride);
        blocks_.push_back(layer->register_module(
            std::to_string(i), std::make_shared<nn::ResidualBlock>(chain, stride, settings.zero_init_residual)));
        channels = chain.back().outputs;
      }
    }
    dropout_ = register_module("dropout", std::make_shared<nn::Dropout>(settings.dropout, /*number=*/0));
    head_ = register_module("fc", std::make_shared<nn::Linear>(channels, settings.classes.value()));
  }

  at::Tensor forward(const at::Tensor& images, const at::Tensor& keys) override {
    return head_->forward(dropout_->forward(embed(images), keys));
  }

  std::pair<at::Tensor, at::Tensor> forward_with_embeddings(const at::Tensor& images) override {
    const at::Tensor embeddings = embed(images);
    return {head_->forward(embeddings), embeddings};
  }

  at::ScalarType number_type() const override { return head_->weight.scalar_type(); }
  at::Device device() const override { return head_->weight.device(); }

 private:
  at::Tensor embed(const at::Tensor& images) {
    at::Tensor features = stem_(images, Activation::relu);
    if (pools_stem_) features = nn::max_pool(features, {.size = 3, .stride = 2, .padding = 1});
    for (const auto& block : blocks_) features = block->forward(features);
    return nn::global_average(features);
  }

  nn::Unit stem_;
  bool pools_stem_;
  std::vector<std::shared_ptr<nn::ResidualBlock>> blocks_;
  std::shared_ptr<nn::Dropout> dropout_;
  std::shared_ptr<nn::Linear> head_;
};

}  // namespace

std::shared_ptr<Classifier> make_resnet(const ModelSettings& settings) {
  return std::make_shared<ResNet>(design_for(settings), settings);
}

}  // namespace lockstep::classification
