#pragma once

#include <vector>

#include "lib/nn/layers.h"
#include "lib/nn/script.h"

namespace lockstep::volume {

class Network : public nn::Module {
 public:
  /// [N, channels, z, y, x] -> the logits of the finest `heads`, the finest first, each as [outputs, N, z, y, x] and in
  /// the type of the weights.
  virtual std::vector<at::Tensor> forward(const at::Tensor& images, size_t heads) const = 0;
  /// The same in training, with Batch::keys.
  virtual std::vector<at::Tensor> forward_with(const at::Tensor& images, size_t heads,
                                               const at::Tensor& /*keys*/) const {
    return forward(images, heads);
  }

  virtual at::TensorOptions options() const = 0;
};

/// It has one head.
class ScriptedNetwork : public Network {
 public:
  ScriptedNetwork(const std::string& file, int64_t outputs)
      : script_(nn::Script::attach(*this, file)), outputs_(outputs) {}

  std::vector<at::Tensor> forward(const at::Tensor& images, size_t heads) const override {
    return forward_with(images, heads, {});
  }
  std::vector<at::Tensor> forward_with(const at::Tensor& images, size_t /*heads*/,
                                       const at::Tensor& keys) const override {
    const at::Tensor logits = script_->forward(
        images.to(options()), keys, {images.size(0), outputs_, images.size(2), images.size(3), images.size(4)});
    return {logits.transpose(0, 1).to(options()).contiguous()};
  }
  at::TensorOptions options() const override { return script_->options(); }

 private:
  std::shared_ptr<nn::Script> script_;
  int64_t outputs_;
};

}  // namespace lockstep::volume
