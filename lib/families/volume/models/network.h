#pragma once

#include <vector>

#include "lib/family/user_model.h"
#include "lib/nn/layers.h"
#include "lib/nn/script.h"

namespace lockstep::volume {

/// Copies logits [N, z, y, x, outputs] to contiguous [outputs, N, z, y, x].
at::Tensor with_outputs_first(const at::Tensor& logits);

class Network : public nn::Module {
 public:
  /// Maps images [N, channels, z, y, x] to the logits of the `heads` heads with the highest resolution, the finest
  /// first. Each is [outputs, N, z, y, x], in the number type of the weights.
  virtual std::vector<at::Tensor> forward(const at::Tensor& images, size_t heads) const = 0;
  /// Like forward(), for training. `keys` is Batch::keys.
  virtual std::vector<at::Tensor> forward_with(const at::Tensor& images, size_t heads,
                                               const at::Tensor& /*keys*/) const {
    return forward(images, heads);
  }

  virtual at::TensorOptions options() const = 0;
  /// It is null for a built-in network.
  virtual const UserModel* user_model() const { return nullptr; }
};

/// A user's model from a file, in the format that `arch` names. It has one head.
class ScriptedNetwork : public Network {
 public:
  ScriptedNetwork(const std::string& file, int64_t outputs) : ScriptedNetwork(nn::kScriptArch, {file}, outputs) {}
  ScriptedNetwork(const std::string& arch, const nn::ScriptSettings& file, int64_t outputs)
      : model_(*this, arch, file, outputs) {}

  std::vector<at::Tensor> forward(const at::Tensor& images, size_t heads) const override {
    return forward_with(images, heads, {});
  }
  std::vector<at::Tensor> forward_with(const at::Tensor& images, size_t /*heads*/,
                                       const at::Tensor& keys) const override {
    const at::Tensor logits = model_.logits(images.to(options()), keys, images.sizes().slice(2));
    return {with_outputs_first(logits.movedim(1, -1).to(options()))};
  }
  at::TensorOptions options() const override { return model_.options(); }
  const UserModel* user_model() const override { return &model_; }

 private:
  UserModel model_;
};

}  // namespace lockstep::volume
