// A model that the user supplies as a file. Families ask only this header which formats exist and how to run them.
#pragma once

#include <torch/nn/module.h>

#include <memory>
#include <string>
#include <vector>

#include "lib/nn/script.h"

namespace lockstep::nn {

/// The choices of model.arch for a family that takes user models: `built_in`, and then one choice for each file format.
std::vector<std::string> with_user_model_archs(std::vector<std::string> built_in);

/// Whether this value of model.arch takes the model from model.file.
bool is_user_model(const std::string& arch);

/// Runs a user's model that maps a batch of images or volumes to logits. It is a member of the family's model.
class UserModel {
 public:
  /// In the spatial sizes that logits() expects, this stands for any size.
  static constexpr int64_t kAnySize = -1;

  /// Reads the file, and registers its parameters and buffers with `owner` under their own keys. Throws an InputError
  /// if the file does not have the format that `arch` names.
  UserModel(torch::nn::Module& owner, const std::string& arch, const std::string& file, int64_t classes);

  /// Maps `input`, [N, channels, ...], to [N, classes, spatial_sizes...], and throws an InputError if the model
  /// returns another shape. `keys` is Batch::keys in training, where it seeds the model's dropout.
  at::Tensor logits(const at::Tensor& input, const at::Tensor& keys, at::IntArrayRef spatial_sizes = {}) const;

  /// The device and number type of the weights.
  at::TensorOptions options() const;

 private:
  std::shared_ptr<Script> script_;
  int64_t classes_;
};

}  // namespace lockstep::nn
