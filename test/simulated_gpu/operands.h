#pragma once

// The addresses that each kernel uses, so that the simulation can check that they are on the GPU and that their streams
// are in order. The last one is an output.

#include <vector>

#include "lib/ops/loss/upsampled_loss_kernels.h"
#include "lib/ops/norm/gpu_norm_kernels.h"
#include "lib/ops/points/point_kernels.h"
#include "lib/ops/pool/gpu_pooling_kernels.h"
#include "lib/ops/scan/scan_kernels.h"
#include "lib/ops/update/update_kernels.h"

namespace lockstep::simulation {

using Operands = std::vector<const void*>;

inline Operands operands_of(const kernels::GpuUpsampledLoss& p) {
  return {p.logits, p.labels, p.log_sums, p.losses, p.gradients};
}
inline Operands operands_of(const kernels::GpuFarthestPoints& p) { return {p.places, p.gaps, p.indices}; }
inline Operands operands_of(const kernels::GpuNeighbours& p) { return {p.query_places, p.places, p.indices}; }
inline Operands operands_of(const kernels::Gather& p) {
  return {p.values, p.indices, p.per_group, p.per_member, p.output};
}
inline Operands operands_of(const kernels::GpuScatter& p) { return {p.gradients, p.sorted, p.order, p.sums}; }
inline Operands operands_of(const kernels::GpuMaxPool& p) { return {p.input, p.winners, p.output}; }
inline Operands operands_of(const kernels::GpuMaxPoolGradient& p) { return {p.gradient, p.winners, p.result}; }

inline Operands operands_of(const kernels::GpuNormSums& p) {
  return {p.input, p.scratch.partial_sums, p.scratch.counters, p.sums};
}

inline Operands operands_of(const kernels::GpuNormalise& p) {
  return {p.input, p.residual, p.weight, p.bias, p.sums, p.mean, p.variance, p.mask, p.moments, p.output};
}

inline Operands operands_of(const kernels::GpuNormGradientSums& p) {
  return {p.of.input,         p.of.moments,      p.of.gradient, p.of.mask, p.scratch.partial_sums,
          p.scratch.counters, p.second_gradient, p.passed,      p.totals};
}

inline Operands operands_of(const kernels::GpuNormInputGradient& p) {
  return {p.of.input, p.of.moments, p.of.gradient, p.of.mask, p.weight, p.totals, p.rows, p.result};
}

inline Operands operands_of(const kernels::CausalConvolution& p) {
  return {p.input, p.weights, p.grad_output, p.grad_weights, p.result};
}

inline Operands operands_of(const kernels::Scan& p) {
  return {p.input,       p.step,      p.selection,      p.by_channel,      p.carried, p.states,
          p.grad_output, p.grad_step, p.grad_selection, p.grad_by_channel, p.result};
}

inline Operands operands_of(const kernels::GpuWrites& p) {
  Operands operands;
  for (int i = 0; i < p.count; ++i) operands.insert(operands.end(), {p.writes[i].from, p.writes[i].to});
  return operands;
}

inline Operands operands_of(const kernels::GpuUpdate& p) {
  return {p.gradients, p.first_moments, p.second_moments,      p.lowered, p.learning_rate,
          p.skip,      p.steps,         p.current_first_decay, p.weights};
}

}  // namespace lockstep::simulation
