#include "lib/train/step/cuda_graph.h"

#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include "lib/train/step/size_classes.h"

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
  Graph* const graph = may_replay(input) ? &graph_of(input.size_class) : nullptr;
  const bool fits = graph != nullptr && all_ranks_fit(*graph, input);
  if (fits) {
    ++usual_steps_;
    ++graph->steps;
  }
  // The first step of a size class runs eagerly, because new shapes may need kernels that are not yet loaded.
  if (!fits || usual_steps_ <= kStepsBeforeCapture || graph->steps == 1) {
    make_room();
    compute_(input);
    return;
  }
  if (graph->replay) {
    const std::vector<at::Tensor*> fresh = input.tensors();
    for (size_t i = 0; const at::Tensor* place : graph->input.tensors()) place->copy_(*fresh[i++]);
  } else {
    capture(*graph, input);
  }
  graph->replay();
  world_.devices.comm().note_replay({"the replayed graph", input.step});
  ++replayed_steps_;
}

CudaGraphStep::Graph& CudaGraphStep::graph_of(int64_t size_class) {
  if (const int64_t dropped = size_class - SizeClasses::kMost; graphs_.contains(dropped)) {
    free_graphs();  // All of them, because newer LibTorch frees cuBLAS's workspace, which they share, with any one.
    graphs_.erase(dropped);
  }
  return graphs_[size_class];
}

// The vote costs no time: the host is ahead of the GPU.
bool CudaGraphStep::all_ranks_fit(Graph& graph, StepInput& input) {
  const std::string shapes = shapes_of(input);
  if (graph.shapes.empty()) graph.shapes = shapes;
  if (!on_any_rank(world_.comm, shapes != graph.shapes, {"agreeing on a replay", input.step})) return true;
  // Shapes that have lasted a while, as in progressive resizing, make it likely that the new ones will last too.
  if (constexpr int64_t kLasting = 8; graph.steps >= kLasting) {
    free_graphs();
    graph = {.shapes = shapes};
    return true;
  }
  log_.info("the batches of step {} have other shapes than the first, so steps run eagerly, without a CUDA graph",
            input.step + 1);
  shapes_vary_ = true;
  return false;
}

void CudaGraphStep::capture(Graph& graph, const StepInput& input) {
  graph.input = input;
  for (at::Tensor* tensor : graph.input.tensors()) *tensor = tensor->clone();
  try {
    graph.replay = gpu::capture_into(pool_, [&] { compute_(graph.input); });
  } catch (const c10::OutOfMemoryError&) {
    throw;
  } catch (const c10::Error& error) {
    fail("the step cannot be captured as a CUDA graph; set train.graph=false to run without one. {}",
         error.what_without_backtrace());
  }
  // An eager step needs as much memory again, besides the graph's own pool.
  const bool is_tight = gpu::memory_use().reserved_bytes > world_.devices.device().card().memory_bytes * 2 / 5;
  memory_is_tight_ = on_any_rank(world_.comm, is_tight, {"agreeing on a replay", input.step});
  if (captured_graphs_++ == 0) log_.info("from step {} on, full steps are replayed as a CUDA graph", input.step + 1);
}

void CudaGraphStep::make_room() {
  if (memory_is_tight_ || shapes_vary_) free_graphs();
}

void CudaGraphStep::free_graphs() {
  for (auto& [size_class, graph] : graphs_) {
    if (!graph.replay) continue;
    world_.devices.device().wait_until_idle();
    graph.replay = nullptr;
  }
}

}  // namespace lockstep
