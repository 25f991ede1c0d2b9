// Loads pretrained weights into a model. All families use this, so they treat heads and input channels alike.
#pragma once

#include <torch/nn/module.h>

#include <functional>
#include <string>
#include <vector>

#include "lib/weights/named_tensors.h"

namespace lockstep {

/// A file of pretrained weights, and the ways in which it may differ from the model.
struct PretrainedFile {
  /// An output layer. A tensor of a head that has another shape in the file keeps its random initialisation.
  struct Head {
    std::string key_part;          ///< The keys of the head's tensors contain this text.
    std::string output = "class";  ///< What one output of the head stands for, for the log.
    bool is_whole_key = false;     ///< `key_part` is the key of one tensor.
  };

  /// A first convolution. Its weight is adapted to the model's number of input channels by fit_input_channels().
  struct Stem {
    std::string key;
    /// The input is two images joined along the channels. Each half of the weight is adapted separately, and a weight
    /// with an odd number of channels, which was trained on one image, is used for both halves.
    bool has_two_inputs = false;
  };

  std::string setting = "model.pretrained";  ///< The setting that names the file. Errors and the log begin with it.
  std::string path;
  /// If set, only the model's tensors with this key prefix are loaded. The file's keys may have the prefix or lack it.
  /// `heads`, `stems` and `prepare` see the keys without the prefix.
  std::string prefix;
  std::vector<Head> heads;
  std::vector<Stem> stems;
  /// If set, this runs first. It may remove tensors from `weights`, or refuse the file with an InputError.
  std::function<void(NamedTensors& weights, const NamedTensors& model_tensors)> prepare;
};

/// Copies the file's tensors into the model by key. Returns one line for the log, which counts the loaded, missing and
/// unused tensors and reports each replaced head and adapted stem. Any other difference in shape is an InputError, and
/// so is a file that has none of the model's keys.
std::string load_pretrained_file(torch::nn::Module& model, const PretrainedFile& file);

}  // namespace lockstep
