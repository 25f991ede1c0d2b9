// The Fourier neural operator of Li et al. (2021). Its weights belong to frequencies and not to cells, so it runs on
// any grid that has those frequencies. Features are [N, grid..., channels].

#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include <cmath>

#include "lib/families/fields/models/network.h"
#include "lib/nn/blocks.h"
#include "lib/nn/pointwise.h"
#include "lib/ops/channel_affine.h"

namespace lockstep::fields {
namespace {

using nn::attach;

at::Tensor activate(const at::Tensor& values) { return ops::activate(values, nn::Activation::gelu); }

class FourierOperator : public Network {
 public:
  FourierOperator(const Settings& settings, bool predicts_numbers)
      : modes_(settings.modes), padding_(settings.padding), predicts_numbers_(predicts_numbers) {
    const int64_t width = settings.width;
    // The spectrum of real values needs the negative frequencies of all axes but the last.
    int64_t frequencies = modes_.back();
    for (const int64_t modes : std::span(modes_).first(modes_.size() - 1)) frequencies *= 2 * modes - 1;
    lift_ = attach<nn::Linear>(*this, "lift", settings.channels.value(), width);
    for (int64_t i = 0; i < settings.layers; ++i) {
      nn::Module& layer = *attach<nn::Module>(*this, fmt::format("layers.{}", i));
      const at::Tensor spectral = at::randn({frequencies, width, 2 * width}) / (4 * std::sqrt(width));
      layers_.push_back(
          {layer.register_parameter("spectral", spectral), attach<nn::Linear>(layer, "local", width, width)});
    }
    hidden_ = attach<nn::Linear>(*this, "hidden", width, 2 * width);
    head_ = attach<nn::Linear>(*this, "head", 2 * width, settings.outputs.value());
  }

  at::Tensor forward(const at::Tensor& inputs, const at::Tensor& /*keys*/) const override {
    const at::IntArrayRef grid = inputs.sizes().slice(2);
    if (!std::ranges::equal(grid, modes_, [](int64_t cells, int64_t modes) { return cells >= 2 * modes - 1; }))
      bad_input("a grid of {} cells is too coarse for model.modes={}, which needs twice as many cells less one",
                grid.vec(), modes_);
    // An axis that is not periodic gets a margin, which is the same share of it on any grid.
    Shape margins{0, 0};
    for (size_t axis = grid.size(); axis-- > 0;)
      margins.insert(margins.end(), {0, padding_[axis] == "circular" ? 0 : divide_up(grid[axis], 4)});
    at::Tensor features = at::constant_pad_nd(lift_->forward(inputs.movedim(1, -1)), margins);
    for (const Layer& layer : layers_)
      features = activate(filter(features, layer.spectral) + layer.local->forward(features));
    for (int64_t axis = 0; axis < std::ssize(grid); ++axis) features = features.narrow(axis + 1, 0, grid[axis]);
    if (predicts_numbers_) features = features.flatten(1, -2).mean(1);
    return head_->forward(activate(hidden_->forward(features))).movedim(-1, 1);
  }

  at::TensorOptions options() const override { return head_->weight.options(); }

 private:
  struct Layer {
    at::Tensor spectral;  ///< [frequencies, inputs, 2 * outputs], with each real part before its imaginary part.
    std::shared_ptr<nn::Linear> local;
  };

  /// Multiplies the channels of each kept frequency by its own complex matrix, and drops the other frequencies.
  at::Tensor filter(const at::Tensor& features, const at::Tensor& weight) const {
    const auto last = std::ssize(modes_);
    at::Tensor spectrum =
        at::fft_rfft(features.to(weight.scalar_type()), std::nullopt, last, "forward").narrow(last, 0, modes_.back());
    for (int64_t axis = 1; axis < last; ++axis) {
      const int64_t modes = modes_[axis - 1];
      spectrum = at::fft_fft(spectrum, std::nullopt, axis, "forward");
      spectrum =
          at::cat({spectrum.narrow(axis, 0, modes), spectrum.slice(axis, spectrum.size(axis) - modes + 1)}, axis);
    }
    const at::Tensor matrices = at::view_as_complex(weight.unflatten(2, {-1, 2}));
    spectrum = at::bmm(spectrum.flatten(1, last).transpose(0, 1).contiguous(), matrices)
                   .transpose(0, 1)
                   .reshape(spectrum.sizes());
    for (int64_t axis = 1; axis < last; ++axis) {
      const int64_t modes = modes_[axis - 1];
      Shape dropped = spectrum.sizes().vec();
      dropped[axis] = features.size(axis) - dropped[axis];
      spectrum = at::cat(
          {spectrum.narrow(axis, 0, modes), at::zeros(dropped, spectrum.options()), spectrum.slice(axis, modes)}, axis);
      spectrum = at::fft_ifft(spectrum, std::nullopt, axis, "forward");
    }
    return at::fft_irfft(spectrum, features.size(last), last, "forward");
  }

  Shape modes_;
  std::vector<std::string> padding_;
  bool predicts_numbers_;
  std::shared_ptr<nn::Linear> lift_;
  std::vector<Layer> layers_;
  std::shared_ptr<nn::Linear> hidden_;
  std::shared_ptr<nn::Linear> head_;
};

}  // namespace

std::shared_ptr<Network> make_fourier_operator(const Settings& settings, bool predicts_numbers) {
  return std::make_shared<FourierOperator>(settings, predicts_numbers);
}

}  // namespace lockstep::fields
