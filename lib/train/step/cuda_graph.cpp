#include "lib/train/step/cuda_graph.h"

#include <ATen/ATen.h>
#include <fmt/ranges.h>

namespace lockstep {
namespace {

std::string shapes_of(StepInput& input) {
  std::string shapes;
  for (const at::Tensor* tensor : input.tensors()) {
    shapes += fmt::format("{}[{}]", c10::toString(tensor->scalar_type()), fmt::join(tensor->sizes(), ","));
  }
  return shapes;
}

}  // namespace

void CudaGraphStep::run(StepInput input) {
  const bool fits = !shapes_vary_ && input.samples == usual_samples_ && all_ranks_fit(input);
  if (!fits || ++usual_steps_ <= kStepsBeforeCapture) {
    make_room();
    compute_(input);
    return;
  }
  if (replay_) {
    const std::vector<at::Tensor*> fresh = input.tensors();
    for (size_t i = 0; const at::Tensor* place : captured_.tensors()) place->copy_(*fresh[i++]);
  } else {
    capture(input);
  }
  replay_();
  world_.devices.comm().note_replay({"the replayed graph", input.step});
  ++replayed_steps_;
}

// The vote costs no time: the host is ahead of the GPU.
bool CudaGraphStep::all_ranks_fit(StepInput& input) {
  const std::string shapes = shapes_of(input);
  if (shapes_.empty()) shapes_ = shapes;
  if (!on_any_rank(world_.comm, shapes != shapes_, {"agreeing on a replay", input.step})) return true;
  log_.info("the batches of step {} have other shapes than the first, so steps run eagerly, without a CUDA graph",
            input.step + 1);
  shapes_vary_ = true;
  return false;
}

void CudaGraphStep::capture(const StepInput& input) {
  captured_ = input;
  for (at::Tensor* tensor : captured_.tensors()) *tensor = tensor->clone();
  try {
    replay_ = gpu::capture([&] { compute_(captured_); });
  } catch (const c10::OutOfMemoryError&) {
    throw;
  } catch (const c10::Error& error) {
    fail("the step cannot be captured as a CUDA graph; set train.graph=false to run without one. {}",
         error.what_without_backtrace());
  }
  // An eager step needs as much memory again, besides the graph's own pool.
  const bool is_tight = gpu::memory_use().reserved_bytes > world_.devices.device().card().memory_bytes * 2 / 5;
  memory_is_tight_ = on_any_rank(world_.comm, is_tight, {"agreeing on a replay", input.step});
  if (replayed_steps_ == 0) log_.info("from step {} on, full steps are replayed as a CUDA graph", input.step + 1);
}

void CudaGraphStep::make_room() {
  if (replay_ && (memory_is_tight_ || shapes_vary_)) {
    world_.devices.device().wait_until_idle();
    replay_ = nullptr;
  }
}

}  // namespace lockstep
