#pragma once

#include <vector>

#include "lib/train/step/flat_parameters.h"

namespace lockstep {

/// An exponential moving average of the trained parameters and of the floating-point buffers, such as running
/// statistics. With a decay of 0 it keeps nothing, and stands for the model itself.
class WeightAverage {
 public:
  /// Both arguments must outlive it. Call restart() once the model has its first weights.
  WeightAverage(const torch::nn::Module& model, const FlatParameters& parameters, double decay);

  /// Sets the average to the model's present values.
  void restart() const;
  /// Moves the average towards the model, unless `skip`, a float32 scalar, is 1. It does not wait for a GPU.
  void update(const at::Tensor& skip) const;

  /// The model's state dict with the averages in the place of the values that training changes.
  NamedTensors averaged_state() const;
  /// The values that averaged_state() leaves out, as "optimizer.KEY.unaveraged". Both results share their memory.
  NamedTensors unaveraged_state() const;

  /// While it exists, the model holds the average. Nothing else may be called meanwhile.
  class Applied {
   public:
    explicit Applied(const WeightAverage& average) : average_(average) { average_.exchange(); }
    ~Applied() { average_.exchange(); }
    Applied(const Applied&) = delete;
    Applied& operator=(const Applied&) = delete;

   private:
    const WeightAverage& average_;
  };

 private:
  struct Pair {
    std::string key;
    at::Tensor live;
    at::Tensor average;
  };

  void exchange() const;

  const torch::nn::Module& model_;
  const FlatParameters& parameters_;
  double decay_;
  at::Tensor of_parameters_;
  at::Tensor of_buffers_;
  std::vector<at::Tensor> buffers_;
  std::vector<Pair> pairs_;
};

}  // namespace lockstep
