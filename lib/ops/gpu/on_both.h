#pragma once

// GPU kernels are written a thread at a time, in functions that a CPU can run too, which is how they are tested without
// a card. Each has a `launch(problem, stream)` that queues it on a cudaStream_t and returns CUDA's error, or null. The
// build takes those from gpu_kernels.cu or no_gpu_kernels.cpp, and the tests link a simulation instead.

#ifdef __CUDACC__
#define LOCKSTEP_ON_BOTH __host__ __device__
#else
#define LOCKSTEP_ON_BOTH
#endif
