#pragma once

#include <torch/nn/module.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/graph/analysis.h"
#include "lib/graph/coverage.h"
#include "lib/graph/model_file.h"
#include "lib/nn/layers.h"

namespace lockstep::graph {

/// A model from torch.export as a layer. Its parameters and buffers are registered in its owner under their own keys.
/// It runs its training graph or its evaluation graph, according to its mode. Main thread only.
class ExportedModel : public torch::nn::Module {
 public:
  struct Options {
    std::string name;  ///< What messages call the file.
    /// The caller upsamples the logits bilinearly to the size of the batch, so the model may leave that out.
    bool upsamples_logits = false;
  };

  struct Outputs {
    at::Tensor logits;    ///< It is undefined if only the loss was asked for.
    at::Tensor loss;      ///< Summed over the samples. It is defined if a target was given.
    at::Tensor features;  ///< See Graph::features. It may be undefined.
  };

  /// Rewrites the graphs. Errors are InputErrors that do not name the file.
  ExportedModel(ModelFile file, Options options);
  /// Registers the model with `owner`, and its tensors too.
  static void attach(const std::shared_ptr<ExportedModel>& model, torch::nn::Module& owner);
  /// The owner's exported model, or null if it has none.
  static std::shared_ptr<ExportedModel> in(const torch::nn::Module& owner);
  /// Moves the tensors that are not registered, as prepare_model() does with the others.
  void place(at::Device device, at::ScalarType type);

  /// `keys` is Batch::keys, or undefined in evaluation. `target` may be given in training, if the file has a loss. A
  /// pass with gradients writes the model's changes to its buffers, except to those that norms() hold.
  Outputs forward(const at::Tensor& batch, const at::Tensor& keys, const at::Tensor& target = {}) const;
  /// Whether forward() takes a batch of these sizes in the present mode.
  bool accepts(at::IntArrayRef sizes) const;

  const std::string& file_name() const { return options_.name; }
  const at::TensorOptions& options() const { return placement_; }
  /// What the export recorded about the batch and the logits, and about the target if there is a loss.
  const Value& example_batch() const { return file_.training[file_.training.batch]; }
  const Value& example_logits() const { return file_.evaluation[file_.evaluation.logits]; }
  const Value* example_target() const;
  const std::vector<StoredTensor>& tensors() const { return file_.tensors; }

  /// The layers that stand for the batch norms in training mode. They are not registered as modules.
  const std::vector<std::shared_ptr<nn::BatchNorm>>& norms() const { return norms_; }
  /// Whether forward() writes this buffer.
  bool writes(const at::Tensor& buffer) const;
  /// Whether this tensor is the weight of a convolution.
  bool is_filter(const at::Tensor& tensor) const;
  /// The keys of the first convolutions' weights, and of the last layers' tensors.
  std::vector<std::string> stem_keys() const { return keys_of(roles_->stems); }
  std::vector<std::string> head_keys() const { return keys_of(roles_->heads); }

  /// The operator, if there is one, that keeps a step from being replayed as a CUDA graph.
  const std::optional<std::string>& read_back() const { return read_back_; }
  /// The batch norm, if there is one, that cannot be synchronised.
  const std::optional<std::string>& foreign_batch_norm() const { return foreign_batch_norm_; }
  Coverage coverage() const { return Coverage(file_.training); }
  /// What the user may not expect, as sentences for the log.
  const std::vector<std::string>& warnings() const { return warnings_; }

  /// The file without its weights, for checkpoints.
  const std::string& graph_bytes();

 private:
  const Graph& present_graph() const { return is_training() ? file_.training : file_.evaluation; }
  Outputs run_once(const at::Tensor& batch, const at::Tensor& keys, const at::Tensor& target) const;
  Outputs run_in_fixed_batches(const at::Tensor& batch, const at::Tensor& keys) const;
  std::vector<std::string> keys_of(const std::set<size_t>& indices) const;
  void simplify(Graph& graph) const;
  void freeze_unused_parameters();

  ModelFile file_;
  Options options_;
  at::TensorOptions placement_;
  std::vector<std::shared_ptr<nn::BatchNorm>> norms_;
  std::optional<TensorRoles> roles_;
  std::optional<std::string> read_back_;
  std::optional<std::string> foreign_batch_norm_;
  std::vector<std::string> warnings_;
  std::string graph_bytes_;
};

}  // namespace lockstep::graph
