// A classifier made of LibTorch's own layers, which write their buffers in place and draw from LibTorch's generator.

#include <ATen/ATen.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/dropout.h>
#include <torch/nn/modules/linear.h>

#include "lib/families/classification/family.h"
#include "lib/family/make_entry.h"
#include "test/families/families.h"

namespace lockstep::test {
namespace {

using classification::Classification;

class Network : public classification::Classifier {
 public:
  explicit Network(const classification::ModelSettings& settings)
      : hidden_(register_module("hidden", torch::nn::Linear(settings.channels.value(), kWidth))),
        norm_(register_module("norm", torch::nn::BatchNorm1d(kWidth))),
        dropout_(register_module("dropout", torch::nn::Dropout(settings.dropout))),
        out_(register_module("out", torch::nn::Linear(kWidth, settings.classes.value()))),
        calls_(register_buffer("calls", at::zeros({2}, at::kInt))) {}

  at::Tensor forward(const at::Tensor& images, const at::Tensor& /*keys*/) override {
    calls_.add_(1);  // In evaluation mode too.
    const at::Tensor features = hidden_(images.mean({2, 3}));
    trace(is_training() ? "train" : "val", {{"features", features.detach()}});
    return out_(dropout_(norm_(features).relu()));
  }

  at::ScalarType number_type() const override { return out_->weight.scalar_type(); }
  at::Device device() const override { return out_->weight.device(); }

 private:
  static constexpr int64_t kWidth = 12;
  torch::nn::Linear hidden_;
  torch::nn::BatchNorm1d norm_;
  torch::nn::Dropout dropout_;
  torch::nn::Linear out_;
  at::Tensor calls_;
};

// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): the loop binds a family's members statically.
class TorchLayers : public Classification {
 public:
  static constexpr const char* kName = "torch_layers";
  TorchLayers(Settings& settings, const Description& training_data)
      : Classification(settings, training_data), model_(settings.model) {}

  static std::vector<Importer> importers() { return {}; }
  std::shared_ptr<Model> make_model() const { return std::make_shared<Network>(model_); }

 private:
  classification::ModelSettings model_;
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

}  // namespace

FamilyEntry torch_layers() { return make_family_entry<TorchLayers>(); }

}  // namespace lockstep::test
