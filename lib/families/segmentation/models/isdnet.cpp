#include "lib/families/segmentation/models/isdnet.h"

#include "lib/core/error.h"
#include "lib/families/segmentation/models/deep_branch.h"
#include "lib/families/segmentation/models/shallow_branch.h"

namespace lockstep::segmentation {
namespace {

constexpr int64_t kWidth = 128;

struct Head {
  Head(nn::Module& owner, const std::string& key, int64_t outputs)
      : hidden(owner, key + ".conv_bn_relu", {kWidth, 64, 3}),
        last(attach_classifier(owner, key + ".conv_out", 64, outputs)) {}

  at::Tensor operator()(const at::Tensor& input) const { return last->forward(hidden(input)); }

  ConvNorm hidden;
  std::shared_ptr<nn::Convolution> last;
};

/// Joins a map of the shallow branch with a coarser one of context. Each weighs its channels, also by how they relate
/// to the other's.
class Fusion : public nn::Module {
 public:
  struct Result {
    at::Tensor context;
    at::Tensor fused;
  };

  explicit Fusion(int64_t shallow_channels)
      : spatial_(*this, "spatial", "g1", shallow_channels),
        context_(*this, "context", "g2", kWidth),
        context_head_(*this, "context_head", {kWidth, kWidth, 3}),
        smooth_(*this, "smooth", {kWidth, kWidth, 3}, nn::Activation::none) {}

  Result forward(const at::Tensor& shallow, const at::Tensor& context) const {
    const at::Tensor spatial_map = spatial_.map(shallow);
    const at::Tensor context_map = context_.map(context);
    const at::Tensor spatial_vector = spatial_.vector(pooled(spatial_map)).flatten(1);
    const at::Tensor context_vector = context_.vector(pooled(context_map)).flatten(1);
    const at::Tensor affinity = at::bmm(spatial_vector.view({-1, kGroups, kWidth / kGroups}),
                                        context_vector.view({-1, kGroups, kWidth / kGroups}).transpose(1, 2))
                                    .flatten(1);
    const at::Tensor resized =
        context_head_(resize_like(context_.weigh(context_map, context_vector, affinity), spatial_map));
    return {resized, smooth_(spatial_.weigh(spatial_map, spatial_vector, affinity) + resized)};
  }

 private:
  static constexpr int64_t kGroups = 16;

  struct Side {
    Side(nn::Module& owner, const std::string& name, const std::string& gain_key, int64_t inputs)
        : map(owner, name + "_att.conv_bn_relu", {inputs, kWidth, 3}),
          vector(owner, name + "_att.conv_1x1", {kWidth, kWidth, 1}, nn::Activation::none),
          first(nn::attach<nn::Linear>(owner, name + "_mlp.0", kGroups * kGroups, kWidth)),
          second(nn::attach<nn::Linear>(owner, name + "_mlp.2", kWidth, kWidth)),
          gain(owner.register_parameter(gain_key, at::zeros({1}))) {}

    at::Tensor weigh(const at::Tensor& features, const at::Tensor& own, const at::Tensor& affinity) const {
      const at::Tensor weights = at::sigmoid(own + gain * second->forward(first->forward(affinity).relu()).relu());
      return (features.movedim(1, -1) * weights.to(features.scalar_type()).view({-1, 1, 1, kWidth})).movedim(-1, 1);
    }

    ConvNorm map;
    ConvNorm vector;
    std::shared_ptr<nn::Linear> first;
    std::shared_ptr<nn::Linear> second;
    at::Tensor gain;
  };

  Side spatial_;
  Side context_;
  ConvNorm context_head_;
  ConvNorm smooth_;
};

/// Dropout and a classifier that starts near zero.
struct DeepClassifier {
  DeepClassifier(nn::Module& owner, const std::string& key, int64_t inputs, const ModelSettings& settings,
                 int64_t number)
      : dropout(attach_dropout(owner, settings.dropout, number)),
        last(attach_classifier(owner, key, inputs, settings.classes.value())) {
    last->weight.detach().normal_(0, 0.01);
    last->bias.detach().zero_();
  }

  at::Tensor operator()(const at::Tensor& input, const at::Tensor& keys) const {
    return last->forward(dropout->forward_by_channel(input, keys));
  }

  std::shared_ptr<nn::Dropout> dropout;
  std::shared_ptr<nn::Convolution> last;
};

at::Tensor enlarge(const at::Tensor& map, int64_t factor) {
  return at::upsample_nearest2d(map, {factor * map.size(2), factor * map.size(3)});
}

// The members are in the order of the forward pass, so that the gradient buckets fill one after another.
class Network : public IsdNet {
 public:
  Network(const ModelSettings& settings, int64_t bands)
      : deep_(*this, bands, settings.stem == "v1c", settings.deep_downscale),
        deep_classifier_(*this, "decode_head.conv_seg", kWidth, settings, 0),
        auxiliary_(*this, "auxiliary_head.convs.0", {256, 64, 3}),
        auxiliary_classifier_(*this, "auxiliary_head.conv_seg", 64, settings, 1),
        shallow_(*this, 2 * bands),
        fuse16_(nn::attach<Fusion>(*this, "refine_head.fuse16", 512)),
        fuse8_(nn::attach<Fusion>(*this, "refine_head.fuse8", 256)),
        dropout_(attach_dropout(*this, settings.dropout, 2)),
        head_(*this, "refine_head.conv_seg", settings.classes.value()),
        head16_(*this, "refine_head.conv_seg_aux_16", settings.classes.value()),
        head8_(*this, "refine_head.conv_seg_aux_8", settings.classes.value()),
        enlarge1_(*this, "refine_head.sr_decoder.conv1", {kWidth, 64, 3}),
        enlarge2_(*this, "refine_head.sr_decoder.conv2", {64, 64, 3}),
        enlarge3_(*this, "refine_head.sr_decoder.conv3", {64, kWidth, 3}),
        reconstruction_(*this, "refine_head.sr_decoder.conv_sr", bands) {}

  Outputs all_heads(const at::Tensor& images, const at::Tensor& keys) override {
    const Trunk trunk = run_trunk(images);
    const at::Tensor& deep = trunk.deep.deep;
    // The two auxiliary heads' keys are crossed in the official weights.
    Outputs outputs{.out = head_(dropout_->forward_by_channel(trunk.eighth.fused, keys)),
                    .deep = deep_classifier_(deep, keys),
                    .aux16 = head16_(trunk.eighth.context),
                    .aux8 = head8_(trunk.sixteenth.context),
                    .aux = auxiliary_classifier_(auxiliary_(trunk.deep.third_stage), keys),
                    .residuals = trunk.residuals.first + trunk.residuals.second,
                    .deep_features = deep};
    const at::Tensor fine = enlarge3_(enlarge(enlarge2_(enlarge(enlarge1_(enlarge(deep, 4)), 2)), 2));
    outputs.reconstruction = resize_like(reconstruction_(fine).contiguous(), images);
    outputs.fine_features = resize_like(fine.detach(), deep);
    return outputs;
  }

  at::Tensor forward(const at::Tensor& images) override { return head_(run_trunk(images).eighth.fused); }
  at::TensorOptions options() const override { return head_.last->weight.options(); }

 private:
  struct Trunk {
    DeepBranch::Features deep;
    std::pair<at::Tensor, at::Tensor> residuals;
    Fusion::Result sixteenth;
    Fusion::Result eighth;
  };

  Trunk run_trunk(const at::Tensor& images) const {
    Trunk trunk{deep_(images), laplacian_residuals(images)};
    const ShallowBranch::Features shallow = shallow_(join({trunk.residuals.first, trunk.residuals.second}));
    trunk.sixteenth = fuse16_->forward(shallow.sixteenth, trunk.deep.deep);
    trunk.eighth = fuse8_->forward(shallow.eighth, trunk.sixteenth.fused);
    return trunk;
  }

  DeepBranch deep_;
  DeepClassifier deep_classifier_;
  ConvNorm auxiliary_;
  DeepClassifier auxiliary_classifier_;
  ShallowBranch shallow_;
  std::shared_ptr<Fusion> fuse16_;
  std::shared_ptr<Fusion> fuse8_;
  std::shared_ptr<nn::Dropout> dropout_;
  Head head_;
  Head head16_;
  Head head8_;
  ConvNorm enlarge1_;
  ConvNorm enlarge2_;
  ConvNorm enlarge3_;
  Head reconstruction_;
};

}  // namespace

std::shared_ptr<IsdNet> make_isdnet(const ModelSettings& settings, int64_t bands) {
  return std::make_shared<Network>(settings, bands);
}

}  // namespace lockstep::segmentation
