#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/comm/communicator.h"
#include "lib/core/schema.h"
#include "lib/ops/weight_update.h"
#include "lib/train/step/flat_parameters.h"
#include "lib/train/step/parameter_groups.h"

namespace lockstep {

struct OptimizerSettings {
  std::string name = "sgd";
  double lr = 0.1;
  std::optional<int64_t> lr_reference_batch;
  double weight_decay = 0;
  double momentum = 0.9;
  bool nesterov = false;
  std::vector<double> betas = {0.9, 0.999};
  double eps = 1e-8;
  double trust_coefficient = 0.001;
  GroupSettings groups;
  double dampening = 0;

  void declare(Schema& schema);
  void check() const;

  /// The learning rate that the schedule scales.
  double peak_rate(int64_t global_batch) const;
};

/// SGD, Adam and AdamW with PyTorch's mathematics, each in one fused pass over the flat buffers; and LARS, LAMB and
/// Muon, which first overwrite the gradients with their directions.
class Optimizer {
 public:
  /// `parameters` must outlive the optimiser.
  Optimizer(OptimizerSettings settings, const FlatParameters& parameters);

  /// The learning rate as a scalar on the CPU. Move it to the parameters' device and pass it to step().
  at::Tensor make_rate(double rate) const;

  /// Updates the parameters with the learning rate `rate`. `skip` is a float32 scalar, and nothing changes if it is 1.
  /// `momentum`, if given, replaces Adam's first beta, or SGD's momentum unless that is 0.
  void step(const at::Tensor& gradients, const at::Tensor& rate, const std::optional<at::Tensor>& skip,
            std::optional<double> momentum = {});

  /// From now on, each step also writes the new weights into `lowered`, a 16-bit buffer with the same layout.
  void also_write(at::Tensor lowered) { lowered_ = std::move(lowered); }

  /// From now on, Muon on CPUs orthogonalises each matrix on only one rank of `comm`, which makes step() collective.
  /// The results keep every bit. `comm` must outlive the optimiser.
  void share_work(Communicator& comm);

  /// This rank's total time in work that the ranks share, and the part of that time in which it waited for the others.
  struct SharedTime {
    double total = 0;
    double waiting = 0;
  };
  SharedTime shared_time() const { return shared_time_; }

  /// Puts the next step's `momentum` on the device. Called before each step and outside its CUDA graph, it lets a
  /// replayed step use the current momentum instead of the captured one.
  void upload_momentum(double momentum);

  /// Shares the optimiser's memory, so copying into it restores the state. Keys are "optimizer.PARAMETER.KIND",
  /// with PyTorch's names for the kinds, and Adam's "optimizer.step".
  NamedTensors state() const;

  /// Lines for the log about the parameter groups.
  std::vector<std::string> describe() const;

 private:
  void take_directions(const at::Tensor& gradients, const std::optional<at::Tensor>& skip,
                       std::optional<double> momentum) const;
  void take_shared_directions(const at::Tensor& gradients, const std::optional<at::Tensor>& skip,
                              std::optional<double> momentum);
  /// Turns the gradients into what SGD with dampening adds to its momentum, weight decay included.
  void dampen(const at::Tensor& gradients) const;

  OptimizerSettings settings_;
  const FlatParameters& parameters_;
  NamedTensors buffers_;  // By PyTorch's name, such as "exp_avg".
  at::Tensor steps_;
  at::Tensor lowered_;
  at::Tensor uploaded_momentum_;
  std::vector<ParameterOptions> options_;  // For each entry of the parameters, as is the next member.
  std::vector<bool> is_orthogonalised_;
  ops::UpdateGroups groups_;
  Communicator* sharing_with_ = nullptr;
  std::vector<int> owners_;  // If the work is shared, the rank that finds each entry's direction.
  SharedTime shared_time_;
};

/// Scales `gradients` down to an L2 norm of `limit` if their norm is larger, without waiting for the GPU.
void clip_gradients(const FlatParameters& parameters, const at::Tensor& gradients, double limit);

}  // namespace lockstep
