#pragma once

#include <torch/nn/module.h>

#include <memory>
#include <string>
#include <vector>

#include "lib/core/schema.h"

namespace torch::jit {
struct Module;
}

namespace lockstep::nn {

constexpr const char* kScriptArch = "script";

struct ScriptSettings {
  std::string file;
  std::string hash;

  void declare(Schema& schema);
  /// Fills in the hash. Throws an InputError unless there is a file just if `arch` asks for one.
  void resolve(const std::string& arch);
};

/// A TorchScript module as a layer. Its tensors stand in its owner under their own keys. Like BatchNorm, it never
/// keeps what a forward pass does to its buffers, but adds that to `observed`, which the trainer commits once a step.
class Script : public torch::nn::Module {
 public:
  static std::shared_ptr<Script> attach(torch::nn::Module& owner, const std::string& file);
  /// Null if the model has none.
  static std::shared_ptr<Script> in(const torch::nn::Module& model);

  /// The result, or its first element, or its entry "out". In training, Batch::keys seed its random numbers. An
  /// InputError unless it has the sizes `expected`, where -1 stands for any.
  at::Tensor forward(const at::Tensor& input, const at::Tensor& keys, at::IntArrayRef expected);

  void train(bool on) override;
  /// Of the weights.
  at::TensorOptions options() const { return first_weight_.options(); }

  /// Moves the buffers by the mean of what was observed, unless nothing was.
  void commit();

  int64_t buffer_values() const;
  /// Views that the trainer sets. Each pass with gradients adds N times its changes, flat, and N, as [1].
  at::Tensor observed;
  at::Tensor observed_weight;

 private:
  at::Tensor run(const at::Tensor& input) const;

  std::string file_;
  std::shared_ptr<torch::jit::Module> module_;
  at::Tensor first_weight_;
  std::vector<at::Tensor> state_;
};

}  // namespace lockstep::nn
