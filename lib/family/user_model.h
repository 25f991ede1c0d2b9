// A model that the user supplies as a file. Families ask only this header which formats exist and how to run them.
#pragma once

#include <torch/nn/module.h>

#include <memory>
#include <string>
#include <vector>

#include "lib/family/family.h"
#include "lib/family/pretrained_file.h"
#include "lib/nn/script.h"

namespace lockstep {

namespace graph {
class ExportedModel;
}

/// Declares model.arch with the choices `built_in` and one choice for each file format, and the settings of the file.
Setting& declare_architecture(Schema& schema, std::string& arch, std::vector<std::string> built_in,
                              nn::ScriptSettings& file);

/// Whether this value of model.arch takes the model from model.file.
bool is_user_model(const std::string& arch);

/// Whether the model's file has a loss, which then takes the place of the family's loss in training.
bool has_user_loss(const std::string& arch, const nn::ScriptSettings& file);

/// The layout for a user's loss, whose one term is the mean of UserModel::Loss::sum over the samples.
inline LossLayout user_loss_layout() { return {.terms = {{"loss"}}, .replayable = true}; }

/// Runs a user's model that maps a batch of images or volumes to logits. It is a member of the family's model.
class UserModel {
 public:
  /// In the spatial sizes that logits() expects, this stands for any size.
  static constexpr int64_t kAnySize = -1;
  /// Among the labels that loss() takes, this marks a pixel or voxel that has none.
  static constexpr int64_t kIgnored = 255;

  /// Whether the family upsamples the logits bilinearly to the size of the input. The model may then leave that out.
  enum class Upsampling { by_model, by_family };

  struct Loss {
    at::Tensor sum;     ///< Over the samples, in the number type of the weights.
    at::Tensor logits;  ///< It may be undefined with Upsampling::by_family.
  };

  /// Reads the file, and registers its parameters and buffers with `owner` under their own keys. Throws an InputError
  /// if the file does not have the format that `arch` names, or is for another number of classes.
  UserModel(torch::nn::Module& owner, const std::string& arch, const nn::ScriptSettings& file, int64_t classes,
            Upsampling upsampling = Upsampling::by_model);

  /// Maps `input`, [N, channels, ...], to [N, classes, spatial_sizes...], and throws an InputError if the model
  /// returns another shape. `keys` is Batch::keys in training, where it seeds the model's dropout.
  at::Tensor logits(const at::Tensor& input, const at::Tensor& keys, at::IntArrayRef spatial_sizes = {}) const;
  /// For a classifier in evaluation mode, returns the logits and the input of the last layer as [N, features]. The
  /// second is undefined if that layer is not known, as in a TorchScript model.
  std::pair<at::Tensor, at::Tensor> logits_and_features(const at::Tensor& input) const;
  /// False if the model is known not to take an input of these sizes.
  bool accepts(at::IntArrayRef sizes) const;

  bool has_loss() const;
  /// Whether the file's loss takes a floating-point value for each class, as mixed labels need.
  bool loss_takes_probabilities() const;
  /// The forward pass of training with the file's loss. `labels` has class numbers, [N, spatial sizes...]. The loss
  /// gets them in the form of the example that it was exported with.
  Loss loss(const at::Tensor& input, const at::Tensor& keys, const at::Tensor& labels) const;
  /// The same, for classes that may overlap. `masks` is [N, classes, spatial sizes...], from 0 to 1.
  Loss loss_of_masks(const at::Tensor& input, const at::Tensor& keys, const at::Tensor& masks) const;

  /// Describes a file of weights for load_pretrained_file(), with this model's heads and first convolutions.
  PretrainedFile pretrained_file(const std::string& path) const;

  /// The device and number type of the weights.
  at::TensorOptions options() const;

 private:
  Loss run_loss(const at::Tensor& input, const at::Tensor& keys, const at::Tensor& target) const;

  std::shared_ptr<nn::Script> script_;  // One of these two is set.
  std::shared_ptr<graph::ExportedModel> exported_;
  int64_t classes_;
};

}  // namespace lockstep
