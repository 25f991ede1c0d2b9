// No LibTorch here, so that nvcc is quick and its flags need not match the C++ compiler's.

#include <cuda_runtime.h>

#include "lib/ops/upsampled_loss_kernels.h"

namespace lockstep::kernels {
namespace {

constexpr int kBlock = 128;

unsigned blocks_for(int64_t threads) { return static_cast<unsigned>((threads + kBlock - 1) / kBlock); }
__device__ int64_t this_thread() { return int64_t{blockIdx.x} * kBlock + threadIdx.x; }

__global__ void measure_pixels(GpuUpsampledLoss problem) {
  if (this_thread() < problem.pixels()) problem.measure_pixel(this_thread());
}

__global__ void gather_gradients(GpuUpsampledLoss problem) {
  if (this_thread() < problem.gradient_values()) problem.gather_gradient(this_thread());
}

}  // namespace

const char* launch(const GpuUpsampledLoss& problem, void* stream) {
  measure_pixels<<<blocks_for(problem.pixels()), kBlock, 0, static_cast<cudaStream_t>(stream)>>>(problem);
  gather_gradients<<<blocks_for(problem.gradient_values()), kBlock, 0, static_cast<cudaStream_t>(stream)>>>(problem);
  const cudaError_t status = cudaGetLastError();
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

}  // namespace lockstep::kernels
