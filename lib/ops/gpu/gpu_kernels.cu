// No LibTorch here, so that nvcc is quick and its flags need not match the C++ compiler's.

#include <cuda_runtime.h>

#include "lib/ops/loss/upsampled_loss_kernels.h"
#include "lib/ops/points/point_kernels.h"

namespace lockstep::kernels {
namespace {

constexpr int kBlock = 128;
constexpr int kWarp = 32;

unsigned blocks_for(int64_t threads) { return static_cast<unsigned>((threads + kBlock - 1) / kBlock); }
__device__ int64_t this_thread() { return int64_t{blockIdx.x} * kBlock + threadIdx.x; }

const char* last_error() {
  const cudaError_t status = cudaGetLastError();
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

__global__ void measure_pixels(GpuUpsampledLoss problem) {
  if (this_thread() < problem.pixels()) problem.measure_pixel(this_thread());
}

__global__ void gather_gradients(GpuUpsampledLoss problem) {
  if (this_thread() < problem.gradient_values()) problem.gather_gradient(this_thread());
}

template <class Problem>
__global__ void run_threads(Problem problem) {
  if (this_thread() < problem.threads()) problem(this_thread());
}

template <class Problem>
const char* launch_threads(const Problem& problem, void* stream) {
  run_threads<<<blocks_for(problem.threads()), kBlock, 0, static_cast<cudaStream_t>(stream)>>>(problem);
  return last_error();
}

__global__ void __launch_bounds__(GpuFarthestPoints::kThreads) pick_farthest(GpuFarthestPoints problem) {
  // Two buffers are used alternately, so that one barrier per round is enough.
  __shared__ unsigned long long offers[2][GpuFarthestPoints::kThreads / kWarp];
  int last = 0;
  for (int round = 0; round < problem.count; ++round) {
    unsigned long long best = problem.offer(blockIdx.x, static_cast<int>(threadIdx.x), round, last);
    for (int step = kWarp / 2; step > 0; step /= 2) best = max(best, __shfl_xor_sync(0xffffffffU, best, step));
    if (threadIdx.x % kWarp == 0) offers[round % 2][threadIdx.x / kWarp] = best;
    __syncthreads();
    for (const unsigned long long offer : offers[round % 2]) best = max(best, offer);
    last = GpuFarthestPoints::point_of(best);
  }
}

}  // namespace

const char* launch(const GpuUpsampledLoss& problem, void* stream) {
  measure_pixels<<<blocks_for(problem.pixels()), kBlock, 0, static_cast<cudaStream_t>(stream)>>>(problem);
  gather_gradients<<<blocks_for(problem.gradient_values()), kBlock, 0, static_cast<cudaStream_t>(stream)>>>(problem);
  return last_error();
}

const char* launch(const GpuFarthestPoints& problem, void* stream) {
  pick_farthest<<<problem.clouds, GpuFarthestPoints::kThreads, 0, static_cast<cudaStream_t>(stream)>>>(problem);
  return last_error();
}

const char* launch(const GpuNeighbours& problem, void* stream) { return launch_threads(problem, stream); }
const char* launch(const Gather& problem, void* stream) { return launch_threads(problem, stream); }
const char* launch(const GpuScatter& problem, void* stream) { return launch_threads(problem, stream); }

}  // namespace lockstep::kernels
