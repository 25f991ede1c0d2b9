#pragma once

// As much of CUDA C++ as the .cu files use, so that a C++ compiler can build them for the fibres of fibres.h.

#include <algorithm>
#include <bit>
#include <cmath>

#include "test/simulated_gpu/fibres.h"
#include "test/simulated_gpu/operands.h"

#define __global__
#define __device__
#define __shared__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...)

using dim3 = lockstep::simulation::Extent;
using lockstep::simulation::blockDim;
using lockstep::simulation::blockIdx;
using lockstep::simulation::gridDim;
using lockstep::simulation::threadIdx;
using std::isnan;
using std::max;
using std::min;

#define __syncthreads() lockstep::simulation::wait_for_block(__FILE__, __LINE__)
inline void __threadfence() { lockstep::simulation::note_fence(); }

inline unsigned long long __shfl_xor_sync(unsigned /*lanes*/, unsigned long long value, int mask) {
  return lockstep::simulation::exchange_in_warp(value, mask);
}

inline unsigned atomicInc(unsigned* counter, unsigned last) {
  lockstep::simulation::note_signal();
  const unsigned old = *counter;
  *counter = old >= last ? 0 : old + 1;
  return old;
}

using cudaStream_t = struct CUstream_st*;
enum cudaError_t { cudaSuccess, cudaErrorLaunchFailure };

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

// A kernel that breaks a rule throws instead, so that the message can say which rule.
inline cudaError_t cudaGetLastError() { return cudaErrorLaunchFailure; }
inline const char* cudaGetErrorString(cudaError_t /*status*/) { return "the simulated launch failed"; }

template <class Problem>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Problem), const Problem& problem) {
  static_assert(sizeof(Problem) <= 4096, "a kernel's arguments may take 4 KiB");
  lockstep::simulation::queue_grid(
      config->stream, lockstep::simulation::operands_of(problem),
      {config->gridDim, config->blockDim, config->dynamicSmemBytes, [kernel, problem] { kernel(problem); }});
  return cudaSuccess;
}
