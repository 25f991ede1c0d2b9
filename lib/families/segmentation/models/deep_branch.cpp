#include "lib/families/segmentation/models/deep_branch.h"

namespace lockstep::segmentation {

using Options = nn::ConvolutionOptions;

DeepBranch::DeepBranch(nn::Module& owner, int64_t bands, bool has_v1c_stem, int64_t downscale) : downscale_(downscale) {
  if (has_v1c_stem) {
    stem_.emplace_back(owner, "backbone.stem.0", "backbone.stem.1", Options{bands, 32, 3, 2});
    stem_.emplace_back(owner, "backbone.stem.3", "backbone.stem.4", Options{32, 32, 3});
    stem_.emplace_back(owner, "backbone.stem.6", "backbone.stem.7", Options{32, 64, 3});
  } else {
    stem_.emplace_back(owner, "backbone.conv1", "backbone.bn1", Options{bands, 64, 7, 2});
  }
  // The first convolution of each block; only that has a stride or a dilation.
  const std::vector<Options> firsts = {{64, 64, 3},   {64, 64, 3},         {64, 128, 3, 2},     {128, 128, 3},
                                       {128, 256, 3}, {256, 256, 3, 1, 2}, {256, 512, 3, 1, 2}, {512, 512, 3, 1, 4}};
  for (const Options& first : firsts) {
    const std::string key = fmt::format("backbone.layer{}.{}", blocks_.size() / 2 + 1, blocks_.size() % 2);
    blocks_.push_back(nn::attach<nn::ResidualBlock>(
        owner, key, std::vector{first, Options{first.outputs, first.outputs, 3}}, first.stride));
  }

  pyramid_.emplace_back(owner, "decode_head.image_pool.1", Options{512, 128, 1});
  pyramid_.emplace_back(owner, "decode_head.aspp_modules.0", Options{512, 128, 1});
  for (int64_t i = 1; i <= 3; ++i)
    pyramid_.emplace_back(owner, fmt::format("decode_head.aspp_modules.{}", i), Options{512, 128, 3, 1, 12 * i});
  pyramid_.emplace_back(owner, "decode_head.bottleneck", Options{5 * 128, 128, 3});
}

DeepBranch::Features DeepBranch::operator()(const at::Tensor& images) const {
  constexpr size_t kLastOfThirdStage = 5;
  at::Tensor map = at::upsample_nearest2d(images, {images.size(2) / downscale_, images.size(3) / downscale_});
  for (const nn::Unit& unit : stem_) map = unit(map, nn::Activation::relu);
  map = nn::max_pool(map, {.size = 3, .stride = 2, .padding = 1});
  Features features;
  for (size_t i = 0; i < blocks_.size(); ++i) {
    map = blocks_[i]->forward(map);
    if (i == kLastOfThirdStage) features.third_stage = map;
  }

  std::vector<at::Tensor> branches{pyramid_.front()(pooled(map)).expand({-1, -1, map.size(2), map.size(3)})};
  for (size_t i = 1; i + 1 < pyramid_.size(); ++i) branches.push_back(pyramid_[i](map));
  features.deep = pyramid_.back()(join(branches));
  return features;
}

}  // namespace lockstep::segmentation
