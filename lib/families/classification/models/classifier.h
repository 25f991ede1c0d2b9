#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/core/schema.h"
#include "lib/family/user_model.h"
#include "lib/nn/layers.h"
#include "lib/nn/script.h"
#include "lib/weights/named_tensors.h"

namespace lockstep::classification {

constexpr const char* kInception = "inception_v3";

struct ModelSettings {
  std::string arch = "resnet18";
  std::optional<int64_t> classes;
  std::optional<int64_t> channels;
  bool zero_init_residual = false;
  double dropout = 0;
  std::vector<int64_t> widths = {16, 32, 64};
  std::vector<int64_t> blocks;
  int64_t stem_stride = 1;
  std::string pretrained;
  struct Inception {
    bool auxiliary = true;
    double dropout = 0.5;
    bool transform_input = false;
    std::string form = "torchvision";
  } inception;
  nn::ScriptSettings script;

  void declare(Schema& schema);
};

class Classifier : public nn::Module {
 public:
  struct Logits {
    at::Tensor main;
    at::Tensor auxiliary;  ///< The auxiliary classifier's logits in training; otherwise undefined.
  };

  /// Maps normalised images [N, channels, H, W] and Batch::keys to logits [N, classes].
  virtual at::Tensor forward(const at::Tensor& images, const at::Tensor& keys) = 0;
  virtual Logits forward_all(const at::Tensor& images, const at::Tensor& keys) { return {forward(images, keys), {}}; }
  /// Returns the logits and the embeddings [N, features] that the head computes them from, in evaluation mode. The
  /// embeddings are undefined if they are not known.
  virtual std::pair<at::Tensor, at::Tensor> forward_with_embeddings(const at::Tensor& images) {
    return {forward(images, {}), {}};
  }
  /// The number type of the weights, which the images must have too.
  virtual at::ScalarType number_type() const = 0;
  virtual at::Device device() const = 0;
  /// It is null for a built-in network.
  virtual const UserModel* user_model() const { return nullptr; }
};

std::shared_ptr<Classifier> make_classifier(const ModelSettings& settings);

/// Loads model.pretrained, and returns a line for the log. Except in a TorchScript model, a head of another shape keeps
/// its random initialisation, and the first convolution is adapted to model.channels. Any other difference in shape is
/// an InputError.
std::string load_weights(Classifier& model, const ModelSettings& settings);

/// Infers the model's settings from the keys and shapes of torchvision's weights. With `as_published`, it adds the
/// transforms that the published weights are evaluated with. Returns no settings for other weights.
Config infer_settings(const NamedTensors& weights, bool as_published);

}  // namespace lockstep::classification
