#pragma once

// LARS, LAMB and Muon look at whole tensors. Each function here replaces the gradient of one tensor by the direction in
// which its optimiser moves, weight decay included, and the fused SGD update then takes the step. None waits for a GPU.

#include <ATen/core/Tensor.h>

namespace lockstep {

/// One parameter's share of the flat buffers.
struct ParameterViews {
  at::Tensor weights;
  at::Tensor gradients;
  at::Tensor first_moments;
  at::Tensor second_moments;
  double weight_decay = 0;
};

/// What is the same for all parameters in one step. The tensors are scalars on the parameters' device.
struct MomentRule {
  /// `first_decay` and `steps`, which includes this step, are float64. The moments do not change if `is_skipped`.
  static MomentRule of_step(const at::Tensor& first_decay, double second_decay, double epsilon, const at::Tensor& steps,
                            const at::Tensor& is_skipped, at::ScalarType type);

  at::Tensor first_decay;
  at::Tensor first_share;  ///< The gradient's share in the first moments.
  at::Tensor second_share;
  at::Tensor correction;  ///< Adam's two bias corrections, as one factor on the direction.
  at::Tensor scaled_epsilon;
  at::Tensor is_skipped;
};

/// As in timm, LARS and LAMB leave a parameter without weight decay to plain SGD and Adam.
void take_lars_direction(const ParameterViews& parameter, double trust_coefficient, double epsilon);
void take_lamb_direction(const ParameterViews& parameter, const MomentRule& rule);
void take_adamw_direction(const ParameterViews& parameter, const MomentRule& rule);
/// Every rank takes this part of Muon's step, so that each holds the optimiser's whole state.
void update_muon_momentum(const ParameterViews& parameter, const MomentRule& rule);
/// Orthogonalises the Nesterov momentum as a matrix with one row for each output, and scales it to the size of AdamW's
/// updates, so that both can share one learning rate.
void take_muon_direction(const ParameterViews& parameter, const MomentRule& rule);
/// The number of multiplications that take_muon_direction() needs for these weights on a CPU.
double muon_cost(const at::Tensor& weights);

}  // namespace lockstep
