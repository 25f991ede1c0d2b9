#pragma once

#include "lib/families/fields/settings.h"
#include "lib/family/user_model.h"
#include "lib/nn/layers.h"

namespace lockstep::fields {

class Network : public nn::Module {
 public:
  /// Maps normalised inputs [N, channels, grid...] to [N, outputs, grid...], or to [N, outputs] if it predicts numbers.
  /// `keys` is Batch::keys in training.
  virtual at::Tensor forward(const at::Tensor& inputs, const at::Tensor& keys) const = 0;
  virtual at::TensorOptions options() const = 0;
  /// It is null for a built-in network.
  virtual const UserModel* user_model() const { return nullptr; }
};

/// `settings` must be resolved.
std::shared_ptr<Network> make_unet(const Settings& settings, bool predicts_numbers);
std::shared_ptr<Network> make_fourier_operator(const Settings& settings, bool predicts_numbers);

class UserNetwork : public Network {
 public:
  UserNetwork(const Settings& settings, bool predicts_numbers)
      : model_(*this, settings.arch, settings.script, settings.outputs.value()), predicts_numbers_(predicts_numbers) {}

  at::Tensor forward(const at::Tensor& inputs, const at::Tensor& keys) const override {
    return model_.logits(inputs, keys, predicts_numbers_ ? at::IntArrayRef() : inputs.sizes().slice(2));
  }
  at::TensorOptions options() const override { return model_.options(); }
  const UserModel* user_model() const override { return &model_; }

 private:
  UserModel model_;
  bool predicts_numbers_;
};

}  // namespace lockstep::fields
