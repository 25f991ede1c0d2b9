#include "lib/train/step/directions.h"

#include <ATen/ATen.h>

#include <cmath>

#include "lib/ops/dense.h"

namespace lockstep {
namespace {

void move_towards(const at::Tensor& moments, const at::Tensor& values, const at::Tensor& share,
                  const MomentRule& rule) {
  moments.lerp_(at::where(rule.is_skipped, moments, values), share);
}

// One float32 sum over millions of squares would lose digits.
at::Tensor length_of(const at::Tensor& values) {
  return at::linalg_vector_norm(values, 2, std::nullopt, /*keepdim=*/false, at::kDouble);
}

/// `ratio`, or 1 if one of the two lengths is 0.
at::Tensor unless_zero(const at::Tensor& ratio, const at::Tensor& first, const at::Tensor& second) {
  return at::where((first > 0).logical_and(second > 0), ratio, 1);
}

/// Five Newton-Schulz steps X <- (a + bA + cA^2) X with A = X X^T, for a matrix with no more rows than columns.
at::Tensor orthogonalise(at::Tensor matrix) {
  constexpr int kSteps = 5;
  // ops::linear() multiplies by the transpose, which is the same matrix for any polynomial in A.
  const auto polynomial = [](const at::Tensor& gram) {
    at::Tensor result = ops::linear(gram, gram).mul_(2.0315).add_(gram, -4.7750);
    result.diagonal().add_(3.4445);
    return result;
  };
  const auto times = [](const at::Tensor& left, const at::Tensor& right) { return ops::linear(left, right.t()); };
  matrix = matrix / length_of(matrix).clamp_min(1e-7);
  // On a CPU, a wide matrix such as a 3x3 convolution's is cheaper if the steps work on A alone. That squares the
  // condition number, which the TF32 of a GPU would not bear.
  if (!matrix.is_cpu() || matrix.size(1) < 2 * matrix.size(0)) {
    for (int step = 0; step < kSteps; ++step) matrix = times(polynomial(ops::linear(matrix, matrix)), matrix);
    return matrix;
  }
  at::Tensor gram = ops::linear(matrix, matrix);
  at::Tensor product;
  for (int step = 0; step < kSteps; ++step) {
    const at::Tensor factor = polynomial(gram);
    product = step == 0 ? factor : times(factor, product);
    if (step + 1 < kSteps) gram = ops::linear(times(factor, gram), factor);
  }
  return times(product, matrix);
}

}  // namespace

void take_lars_direction(const ParameterViews& p, double trust_coefficient, double epsilon) {
  if (p.weight_decay == 0) return;
  const at::Tensor of_weights = length_of(p.weights);
  const at::Tensor of_gradients = length_of(p.gradients);
  const at::Tensor ratio = trust_coefficient * of_weights / (of_gradients + p.weight_decay * of_weights + epsilon);
  p.gradients.add_(p.weights, p.weight_decay).mul_(unless_zero(ratio, of_weights, of_gradients));
}

MomentRule MomentRule::of_step(const at::Tensor& first_decay, double second_decay, double epsilon,
                               const at::Tensor& steps, const at::Tensor& is_skipped, at::ScalarType type) {
  const at::Tensor root = (1 - at::pow(second_decay, steps)).sqrt();
  return {first_decay.to(type),
          (1 - first_decay).to(type),
          at::full_like(first_decay, 1 - second_decay, type),
          (root / (1 - first_decay.pow(steps))).to(type),
          (root * epsilon).to(type),
          is_skipped};
}

void take_adamw_direction(const ParameterViews& p, const MomentRule& rule) {
  move_towards(p.first_moments, p.gradients, rule.first_share, rule);
  move_towards(p.second_moments, p.gradients.square_(), rule.second_share, rule);
  at::Tensor direction = p.gradients;
  at::div_out(direction, p.first_moments, p.second_moments.sqrt().add_(rule.scaled_epsilon)).mul_(rule.correction);
  if (p.weight_decay > 0) direction.add_(p.weights, p.weight_decay);
}

void take_lamb_direction(const ParameterViews& p, const MomentRule& rule) {
  take_adamw_direction(p, rule);
  if (p.weight_decay == 0) return;
  const at::Tensor of_weights = length_of(p.weights);
  const at::Tensor of_direction = length_of(p.gradients);
  p.gradients.mul_(unless_zero(of_weights / of_direction, of_weights, of_direction));
}

void update_muon_momentum(const ParameterViews& p, const MomentRule& rule) {
  move_towards(p.first_moments, p.gradients, rule.first_share, rule);
}

void take_muon_direction(const ParameterViews& p, const MomentRule& rule) {
  p.gradients.lerp_(p.first_moments, rule.first_decay);
  // The order of the columns does not matter, so filters are taken as they are stored, with channels last.
  const at::Tensor stored = p.gradients.is_contiguous() ? p.gradients : p.gradients.movedim(1, -1);
  const at::Tensor matrix = stored.flatten(1);
  const at::Tensor direction =
      matrix.size(0) > matrix.size(1) ? orthogonalise(matrix.t().contiguous()).t() : orthogonalise(matrix);
  stored.copy_(direction.reshape(stored.sizes()));
  p.gradients.mul_(0.2 * std::sqrt(std::max(matrix.size(0), matrix.size(1)))).add_(p.weights, p.weight_decay);
}

double muon_cost(const at::Tensor& weights) {
  const auto outputs = static_cast<double>(weights.size(0));
  const double inputs = static_cast<double>(weights.numel()) / outputs;
  const auto [rows, columns] = std::minmax(outputs, inputs);
  // These count the matrix products in the two branches of orthogonalise().
  return rows * rows * (columns < 2 * rows ? 10 * columns + 5 * rows : 2 * columns + 17 * rows);
}

}  // namespace lockstep
