#pragma once

namespace lockstep {

/// Sets the number of compute threads, and makes LibTorch allocate large tensors from an Arena. Call it on the main
/// thread before the model is created.
void prepare_cpu(int threads);

/// Returns the memory of freed tensors to the system, instead of keeping it for later ones.
void return_free_memory();

/// Makes the calling thread's tensor operations single-threaded, so that a data loader starts no OpenMP threads.
void compute_serially_on_this_thread();

}  // namespace lockstep
