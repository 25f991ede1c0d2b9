#include <algorithm>
#include <cmath>

#include "lib/ops/gpu/device_code.cuh"
#include "lib/ops/update/update_kernels.h"

namespace lockstep::kernels {
namespace {

constexpr int kThreads = 256;

__device__ float value_of(const GpuWrites::Write& write, int i) {
  if (write.from == nullptr) return 1;
  if (write.type == NumberType::bfloat16) return Pack<__nv_bfloat16, 1>::load(write.from, i)[0];
  if (write.type == NumberType::float16) return Pack<__half, 1>::load(write.from, i)[0];
  return Pack<float, 1>::load(write.from, i)[0];
}

__global__ void __launch_bounds__(kThreads) write_all(GpuWrites problem) {
  const auto block = static_cast<int>(blockIdx.x);
  int number = 0;
  while (problem.writes[number].end_block <= block) ++number;
  const GpuWrites::Write write = problem.writes[number];
  const int first_block = number > 0 ? problem.writes[number - 1].end_block : 0;
  const int first = (block - first_block) * GpuWrites::kValuesPerBlock + static_cast<int>(threadIdx.x);

  // All loads come before the stores, so that they are in flight together.
  constexpr int kEach = GpuWrites::kValuesPerBlock / kThreads;
  float results[kEach];
#pragma unroll
  for (int k = 0; k < kEach; ++k) {
    const int i = first + k * kThreads;
    if (i < write.values) results[k] = write.scale * value_of(write, i) + (write.adds ? write.to[i] : -0.0F);
  }
#pragma unroll
  for (int k = 0; k < kEach; ++k) {
    if (first + k * kThreads < write.values) write.to[first + k * kThreads] = results[k];
  }
}

/// The numbers that are the same for all weights of a parameter group.
struct Step {
  float learning_rate;
  float weight_decay;
  float first_decay;
  float first_rest;  ///< 1 - first_decay, which float32 would compute with too few digits.
  float second_decay;
  float second_rest;
  float first_correction;
  float root_of_second_correction;
};

__device__ bool is_adam(const GpuUpdate& problem) {
  return problem.rule == GpuUpdate::Rule::adam || problem.rule == GpuUpdate::Rule::adamw;
}

__device__ Step prepare_step(const GpuUpdate& problem) {
  const double steps = is_adam(problem) ? *problem.steps : 1;
  const double first_decay =
      problem.current_first_decay != nullptr ? *problem.current_first_decay : problem.first_decay;
  return {*problem.learning_rate,
          problem.weight_decay,
          static_cast<float>(first_decay),
          static_cast<float>(1 - first_decay),
          static_cast<float>(problem.second_decay),
          static_cast<float>(1 - problem.second_decay),
          static_cast<float>(1 - pow(first_decay, steps)),
          static_cast<float>(sqrt(1 - pow(problem.second_decay, steps)))};
}

__device__ void update_weight(const GpuUpdate& problem, const Step& step, float gradient, float& weight, float& first,
                              float& second) {
  if (problem.rule == GpuUpdate::Rule::adamw) {
    weight -= step.learning_rate * step.weight_decay * weight;
  } else {
    gradient += step.weight_decay * weight;
  }
  if (is_adam(problem)) {
    first = step.first_decay * first + step.first_rest * gradient;
    second = step.second_decay * second + step.second_rest * gradient * gradient;
    const float denominator = sqrtf(second) / step.root_of_second_correction + problem.epsilon;
    weight -= step.learning_rate / step.first_correction * first / denominator;
  } else {
    first = step.first_decay * first + gradient;
    const bool is_nesterov = problem.rule == GpuUpdate::Rule::nesterov;
    weight -= step.learning_rate * (is_nesterov ? gradient + step.first_decay * first : first);
  }
}

template <class Lowered>
__global__ void __launch_bounds__(kThreads) update_weights(GpuUpdate problem) {
  using Floats = Pack<float, 4>;
  if (problem.skip != nullptr && *problem.skip == 1) return;
  if (threadIdx.x == 0) shared_memory<Step>() = prepare_step(problem);
  __syncthreads();
  const Step common = shared_memory<Step>();
  for (int64_t i = this_thread(); i < problem.count / 4; i += int64_t{gridDim.x} * kThreads) {
    Step step = common;
    if (problem.by_block != nullptr) {
      const float* const of_group = problem.by_block + 2 * (4 * i / GpuUpdate::kBlock);
      step.learning_rate *= of_group[0];
      step.weight_decay = of_group[1];
    }
    const Floats gradients = Floats::load(problem.gradients, i);
    Floats weights = Floats::load(problem.weights, i);
    Floats first = problem.first_moments != nullptr ? Floats::load(problem.first_moments, i) : Floats{};
    Floats second = is_adam(problem) ? Floats::load(problem.second_moments, i) : Floats{};
    Pack<Lowered, 4> lowered;
    for (int k = 0; k < 4; ++k) {
      update_weight(problem, step, gradients[k], weights.values[k], first.values[k], second.values[k]);
      lowered.set(k, weights[k]);
    }
    weights.store(problem.weights, i);
    if (problem.lowered != nullptr) lowered.store(problem.lowered, i);
    if (problem.first_moments != nullptr) first.store(problem.first_moments, i);
    if (is_adam(problem)) second.store(problem.second_moments, i);
  }
}

}  // namespace

const char* launch(const GpuWrites& problem, void* stream) {
  return queue(write_all, {dim3(problem.writes[problem.count - 1].end_block), kThreads}, stream, problem);
}

const char* launch(const GpuUpdate& problem, void* stream) {
  constexpr int64_t kMostBlocks = 2048;
  const dim3 blocks(static_cast<unsigned>(std::min(pieces_of(problem.count / 4, kThreads), kMostBlocks)));
  return queue(problem.lowered_type == NumberType::float16 ? update_weights<__half> : update_weights<__nv_bfloat16>,
               {blocks, kThreads, sizeof(Step)}, stream, problem);
}

}  // namespace lockstep::kernels
