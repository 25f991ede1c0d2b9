#pragma once

// Each GPU kernel has a struct of arguments, and a `launch(problem, stream)` that queues it on a cudaStream_t and
// returns CUDA's error message, or null. The build takes those from the .cu files here, or from no_gpu_kernels.cpp.

// Marks a function that both the host and the GPU may call.
#ifdef __CUDACC__
#define LOCKSTEP_ON_BOTH __host__ __device__
#else
#define LOCKSTEP_ON_BOTH
#endif
