#pragma once

// Each GPU kernel is written as a function for one thread that a CPU can also run, which is how the kernels are tested
// without a GPU. Each has a `launch(problem, stream)` that queues it on a cudaStream_t and returns CUDA's error
// message, or null. The build takes those from gpu_kernels.cu or no_gpu_kernels.cpp, and the tests link a simulation
// instead.

#ifdef __CUDACC__
#define LOCKSTEP_ON_BOTH __host__ __device__
#else
#define LOCKSTEP_ON_BOTH
#endif
