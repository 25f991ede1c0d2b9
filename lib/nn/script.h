#pragma once

#include <torch/nn/module.h>

#include <memory>
#include <string>
#include <vector>

#include "lib/core/schema.h"
#include "lib/nn/buffer_changes.h"

namespace torch::jit {
struct Module;
}

namespace lockstep::nn {

constexpr const char* kScriptArch = "script";
constexpr const char* kExportedArch = "exported";
/// The name of ScriptSettings::graph among the schema's attachments.
constexpr const char* kGraphAttachment = "model.graph";

/// The settings of a model that the user supplies as a file, in either format.
struct ScriptSettings {
  std::string file;
  std::string hash;
  /// An exported model without its weights, from a checkpoint. If it is not empty, `file` is not read.
  std::string graph;
  std::string name;

  void declare(Schema& schema);
  /// Fills in the hash. Throws an InputError if `arch` names a file format and there is no file, or the other way
  /// round.
  void resolve(const std::string& arch);
};

/// Throws an InputError unless the output of the model in `file` has the shape `expected`, in which -1 stands for any
/// size.
void check_output_shape(const std::string& file, const at::Tensor& input, const at::Tensor& output,
                        at::IntArrayRef expected);

/// A TorchScript module as a layer. Its parameters and buffers are registered in its owner under their own keys. A
/// forward pass leaves the buffers unchanged and adds its changes to `observed`, which is committed once a step.
class Script : public torch::nn::Module {
 public:
  static std::shared_ptr<Script> attach(torch::nn::Module& owner, const std::string& file);
  /// The model's TorchScript layer, or null if it has none.
  static std::shared_ptr<Script> in(const torch::nn::Module& model);

  /// Returns the module's output: of a tuple or list the first element, and of a dictionary the entry "out". In
  /// training, `keys` (Batch::keys) seed its random numbers. Throws an InputError unless the output has the shape
  /// `expected`, in which -1 stands for any size.
  at::Tensor forward(const at::Tensor& input, const at::Tensor& keys, at::IntArrayRef expected);

  void train(bool on) override;
  /// The device and floating-point type of the weights.
  at::TensorOptions options() const { return first_weight_.options(); }

  /// Adds the mean of the observed changes to the buffers. Does nothing if no change was observed.
  void commit();

  /// The names of the outputs that the last forward pass in training has dropped.
  const std::vector<std::string>& dropped_outputs() const { return dropped_outputs_; }

  /// Whether commit() is responsible for this buffer.
  bool tracks(const at::Tensor& buffer) const { return state_.contains(buffer); }
  /// The number of elements of the tracked buffers, which is the size of `observed`.
  int64_t buffer_values() const;
  /// Views that the training step sets. Each pass with gradients over N samples adds N times its changes, flattened, to
  /// `observed`, and N to `observed_weight`, whose shape is [1].
  at::Tensor observed;
  at::Tensor observed_weight;

 private:
  at::Tensor run(const at::Tensor& input);

  std::string file_;
  std::shared_ptr<torch::jit::Module> module_;
  at::Tensor first_weight_;
  BufferChanges state_;
  std::vector<std::string> dropped_outputs_;
};

}  // namespace lockstep::nn
