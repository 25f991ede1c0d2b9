#include "lib/families/points/models/upsampler.h"

#include <ATen/ATen.h>

#include <cmath>

#include "lib/families/points/models/surface.h"
#include "lib/nn/blocks.h"

namespace lockstep::points {
namespace {

using nn::attach;
using nn::Mlp;
using nn::Pointwise;

constexpr int64_t kFeatures = 128;
constexpr int64_t kSurface = 64;

class Residual : public nn::Module {
 public:
  Residual(int64_t inputs, int64_t outputs)
      : first_(attach<Pointwise>(*this, "conv_1", inputs, inputs)),
        second_(attach<Pointwise>(*this, "conv_2", inputs, outputs)),
        shortcut_(attach<Pointwise>(*this, "conv_shortcut", inputs, outputs)) {}

  at::Tensor forward(const at::Tensor& input, double slope, const at::Tensor& shared = {}) const {
    ops::DenseInputs sum = shortcut_->prepare(input, slope, shared);
    sum.inputs.push_back(first_->forward(input, nn::kRelu, shared));
    sum.weights.push_back(second_->matrix());
    sum.shift = sum.shift + second_->bias;
    return ops::dense(sum);
  }

 private:
  std::shared_ptr<Pointwise> first_;
  std::shared_ptr<Pointwise> second_;
  std::shared_ptr<Pointwise> shortcut_;
};

/// A transposed convolution whose kernel is its stride.
class Split : public nn::Module {
 public:
  Split(int64_t inputs, int64_t outputs, int64_t children) {
    const double bound = 1 / std::sqrt(outputs * children);
    weight_ = register_parameter("weight", at::empty({inputs, outputs, children}).uniform_(-bound, bound));
  }

  /// [B, N, inputs] -> [B, N, children, outputs]
  at::Tensor forward(const at::Tensor& input) const {
    return ops::linear(input, weight_.permute({2, 1, 0}).flatten(0, 1)).unflatten(2, {weight_.size(2), -1});
  }

 private:
  at::Tensor weight_;
};

}  // namespace

/// Fits a patch at each point and places its children on it. The global code and the features' maximum are equal for
/// all points of a sample, so they go to the layers as shared channels.
class Stage : public nn::Module {
 public:
  enum class Order { first, last };

  /// [B, points, ...]
  struct Cloud {
    at::Tensor places;
    at::Tensor features;  ///< The last stage leaves this undefined.
    at::Tensor surface;   ///< Undefined in the input of the first stage.
    at::Tensor heights;
  };

  Stage(Order order, Basis basis)
      : order_(order),
        basis_(basis),
        context_(attach<Mlp>(*this, "mlp_2", 2 * kFeatures + kCodeWidth, 512, kFeatures)),
        attention_(attach<Attention>(*this, "transformer_1", kFeatures)),
        surface_{attach<Residual>(*this, "manifold_mlp.0",
                                  3 + (order == Order::last ? kSurface : 0) + kFeatures + kCodeWidth, 512),
                 attach<Residual>(*this, "manifold_mlp.2", 512, 256),
                 attach<Residual>(*this, "manifold_mlp.4", 256, kSurface)},
        frame_(attach<Mlp>(*this, "rot_mlp", kSurface, 16, 6)),
        coefficients_(attach<Mlp>(*this, "coef_mlp", kSurface, 16, 16)),
        before_split_(attach<Mlp>(*this, "mlp_ps", 2 * kFeatures + kSurface, 256, 64)),
        split_(attach<Split>(*this, "ps", 64, kFeatures, order == Order::last ? Upsampler::kFactor : 1)),
        on_patch_(attach<Mlp>(*this, "dxy_mlp", kFeatures, 32, 2)),
        child_features_(attach<Mlp>(*this, "mlp_ch", kFeatures + kSurface, kFeatures, kFeatures)) {
    if (order == Order::last) nn::freeze(*child_features_);
  }

  Cloud forward(const Cloud& parents, const at::Tensor& code) const {
    const at::Tensor own =
        parents.features + context_->forward(parents.features, at::cat({parents.features.amax(1), code}, 1));
    const at::Tensor attended = attention_->forward(own, parents.places);
    const at::Tensor surface = describe_surface(parents, attended, code);
    const at::Tensor children = split_->forward(before_split_->forward(at::cat({own, attended - own, surface}, 2)));

    const at::ScalarType type = parents.places.scalar_type();
    const at::Tensor uv = on_patch_->forward(children).to(type).tanh();
    const at::Tensor heights = heights_on_patch(uv, coefficients_->forward(surface).to(type), basis_);
    const at::Tensor steps = out_of_frames(at::cat({uv, heights.unsqueeze(3)}, 3), frame_->forward(surface).to(type));
    Cloud cloud{(parents.places.unsqueeze(2) + steps).flatten(1, 2), {}, surface, heights.flatten(1)};
    if (order_ == Order::first)
      cloud.features = own + child_features_->forward(at::cat({children.squeeze(2), surface}, 2));
    return cloud;
  }

 private:
  at::Tensor describe_surface(const Cloud& parents, const at::Tensor& attended, const at::Tensor& code) const {
    constexpr double kLeaky = 0.01;
    const at::Tensor input = order_ == Order::first ? at::cat({parents.places, attended}, 2)
                                                    : at::cat({parents.places, parents.surface, attended}, 2);
    const at::Tensor change =
        surface_[2]->forward(surface_[1]->forward(surface_[0]->forward(input, kLeaky, code), kLeaky), nn::kLinear);
    return order_ == Order::first ? change : parents.surface + change;
  }

  Order order_;
  Basis basis_;
  std::shared_ptr<Mlp> context_;
  std::shared_ptr<Attention> attention_;
  std::array<std::shared_ptr<Residual>, 3> surface_;
  std::shared_ptr<Mlp> frame_;
  std::shared_ptr<Mlp> coefficients_;
  std::shared_ptr<Mlp> before_split_;
  std::shared_ptr<Split> split_;
  std::shared_ptr<Mlp> on_patch_;
  std::shared_ptr<Mlp> child_features_;
};

void ModelSettings::declare(Schema& schema) {
  schema.add("model.arch", arch, "Network architecture; pscu is the Parametric Surface Constrained Upsampler")
      .one_of({"pscu"});
  schema
      .add("model.basis", basis,
           "Polynomial basis of the surface patches; per_point computes it from each point alone, as in the paper; "
           "released imitates the authors' code, which their weights need, and makes a cloud's output depend on the "
           "other clouds in the micro-batch")
      .one_of({"per_point", "released"});
  schema
      .add("model.pretrained", pretrained,
           "File of pretrained weights (safetensors or torch.save) that a new run starts from; unset means random "
           "initialisation")
      .may_change_on_resume();
}

Upsampler::Upsampler(const ModelSettings& settings)
    : encoder_(attach<Encoder>(*this, "feat_extractor")), lift_(attach<Mlp>(*this, "decoder.mlp_1", 3, 64, kFeatures)) {
  const Basis basis = settings.basis == "released" ? Basis::released : Basis::per_point;
  move_ = attach<Stage>(*this, "decoder.deconv1", Stage::Order::first, basis);
  split_ = attach<Stage>(*this, "decoder.deconv2", Stage::Order::last, basis);
}

Upsampler::Outputs Upsampler::forward(const at::Tensor& places) const {
  const at::Tensor code = encoder_->forward(places);
  const Stage::Cloud moved = move_->forward({places, lift_->forward(places)}, code);
  const Stage::Cloud dense = split_->forward(moved, code);
  return {moved.places, dense.places, at::cat({moved.heights, dense.heights}, 1)};
}

}  // namespace lockstep::points
