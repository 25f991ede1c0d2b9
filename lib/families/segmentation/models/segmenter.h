#pragma once

#include <optional>
#include <string>

#include "lib/core/schema.h"
#include "lib/family/user_model.h"
#include "lib/nn/layers.h"
#include "lib/nn/script.h"

namespace lockstep::segmentation {

struct ModelSettings {
  std::string arch = "isdnet";
  std::optional<int64_t> classes;
  std::string stem = "v1c";
  double dropout = 0.1;
  std::string pretrained;
  std::string pretrained_backbone;
  std::string pretrained_stdc;
  nn::ScriptSettings script;
  int64_t deep_downscale = 4;

  void declare(Schema& schema);
  void check() const;
};

/// Takes normalised images [N, bands, H, W]. Logits are [N, classes, h, w], of any size.
class Segmenter : public nn::Module {
 public:
  static constexpr int kShortestSide = 16;

  /// A model that is not ISDNet has only `out`.
  struct Outputs {
    at::Tensor out;
    at::Tensor deep;
    at::Tensor aux16;
    at::Tensor aux8;
    at::Tensor aux;
    at::Tensor reconstruction;  ///< The model's reconstruction of `residuals`, in the same shape.
    at::Tensor residuals;       ///< [N, bands, H, W]
    at::Tensor deep_features;   ///< [N, 128, h, w]
    at::Tensor fine_features;   ///< The reconstruction branch's features, resized to h x w and detached.
  };

  /// Runs all heads, for training. `keys` is Batch::keys.
  virtual Outputs all_heads(const at::Tensor& images, const at::Tensor& keys) = 0;
  /// Computes only Outputs::out, at half the cost. It is not for training.
  virtual at::Tensor forward(const at::Tensor& images) = 0;

  /// The device and number type of the weights.
  virtual at::TensorOptions options() const = 0;
  /// It is null for a built-in network.
  virtual const UserModel* user_model() const { return nullptr; }
};

std::shared_ptr<Segmenter> make_segmenter(const ModelSettings& settings, int64_t bands);

}  // namespace lockstep::segmentation
