#pragma once

// LibTorch's random generator, from which layers such as torch::nn::Dropout draw. Main thread only.

#include "lib/data/batch.h"

namespace lockstep {

/// Seeds the generator from the batch, so that a forward pass draws the same numbers on any rank and after a resume.
/// Does nothing while a CUDA graph is being captured, when LibTorch forbids seeding.
void seed_generator(const Batch& batch, at::Device device);

/// Whether anything has drawn a random number since seed_generator() was called with these arguments. It seeds the
/// generator again.
bool was_generator_used(const Batch& batch, at::Device device);

}  // namespace lockstep
