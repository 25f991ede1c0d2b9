#pragma once

namespace lockstep {

/// Sets how many threads compute, and has LibTorch take large tensors from an Arena. Call it on the main thread
/// before the model is made.
void prepare_cpu(int threads);

/// Keeps the tensor operations of the calling thread on that thread, so that a loader starts no team of its own.
void compute_serially_on_this_thread();

}  // namespace lockstep
