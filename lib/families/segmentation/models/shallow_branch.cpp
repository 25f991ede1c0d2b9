#include "lib/families/segmentation/models/shallow_branch.h"

namespace lockstep::segmentation {
namespace {

using Options = nn::ConvolutionOptions;

// By slices rather than a convolution, which autocast would lower although the residuals are small differences.

/// `axis` is 2 or 3. Blurs with (1, 4, 6, 4, 1) / 16, and keeps the even places.
at::Tensor shrink(const at::Tensor& input, int axis) {
  const at::Tensor padded =
      at::reflection_pad2d(input, axis == 3 ? std::vector<int64_t>{2, 2, 0, 0} : std::vector<int64_t>{0, 0, 2, 2});
  const auto tap = [&](int64_t i) { return padded.slice(axis, i, i + input.size(axis), 2); };
  return (tap(0) + tap(4)).add_(tap(1) + tap(3), 4).add_(tap(2), 6).div_(16);
}

/// Puts zeros between the values and blurs with twice that. Reflected, the last value is its own right neighbour.
at::Tensor expand(const at::Tensor& input, int axis) {
  const at::Tensor left = at::cat({input.slice(axis, 1, 2), input.slice(axis, 0, -1)}, axis);
  const at::Tensor right = at::cat({input.slice(axis, 1), input.slice(axis, -1)}, axis);
  return at::stack({(left + right).add_(input, 6).div_(8), (input + right).div_(2)}, axis + 1).flatten(axis, axis + 1);
}

/// The residual of a level, and the next level.
std::pair<at::Tensor, at::Tensor> split_level(const at::Tensor& level) {
  const at::Tensor next = shrink(shrink(level, 2), 3);
  const at::Tensor restored = expand(expand(next, 3), 2);
  return {
      level - (restored.sizes() == level.sizes() ? restored : at::upsample_nearest2d(restored, level.sizes().slice(2))),
      next};
}

}  // namespace

std::pair<at::Tensor, at::Tensor> laplacian_residuals(const at::Tensor& images) {
  // With so few channels, vectorising along the rows is faster than along the channels.
  const auto [fine, next] = split_level(images.contiguous());
  return {fine, resize_like(split_level(next).first, images)};
}

ShallowBranch::Stage::Stage(nn::Module& owner, const std::string& key, int64_t inputs, int64_t outputs, bool halves) {
  const std::vector<Options> chain = {{inputs, outputs / 2, 1},
                                      {outputs / 2, outputs / 4, 3},
                                      {outputs / 4, outputs / 8, 3},
                                      {outputs / 8, outputs / 8, 3}};
  for (const Options& options : chain) {
    chain_.emplace_back(owner, fmt::format("{}.conv_list.{}", key, chain_.size()), options);
    if (!halves || halving_) continue;
    const int64_t width = options.outputs;
    halving_.emplace(owner, key + ".avd_layer.0", key + ".avd_layer.1",
                     Options{.inputs = width, .outputs = width, .kernel = 3, .stride = 2, .groups = width});
  }
}

at::Tensor ShallowBranch::Stage::operator()(const at::Tensor& input) const {
  at::Tensor map = chain_.front()(input);
  std::vector<at::Tensor> parts{halving_ ? nn::average_3x3(map, /*stride=*/2) : map};
  if (halving_) map = (*halving_)(map, nn::Activation::none);
  for (size_t i = 1; i < chain_.size(); ++i) parts.push_back(map = chain_[i](map));
  return join(parts);
}

ShallowBranch::ShallowBranch(nn::Module& owner, int64_t inputs) {
  const auto key = [](int number) { return fmt::format("{}features.{}", kPrefix, number); };
  stem_.emplace_back(owner, key(0), Options{inputs, 32, 3, 2});
  stem_.emplace_back(owner, key(1), Options{32, 64, 3, 2});
  stages_.emplace_back(owner, key(2), 64, 256, /*halves=*/true);
  stages_.emplace_back(owner, key(3), 256, 256, /*halves=*/false);
  stages_.emplace_back(owner, key(4), 256, 512, /*halves=*/true);
  stages_.emplace_back(owner, key(5), 512, 512, /*halves=*/false);
}

ShallowBranch::Features ShallowBranch::operator()(const at::Tensor& residuals) const {
  const at::Tensor eighth = stages_[1](stages_[0](stem_[1](stem_[0](residuals))));
  return {eighth, stages_[3](stages_[2](eighth))};
}

}  // namespace lockstep::segmentation
