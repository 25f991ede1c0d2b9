#include "lib/ops/gpu/device_code.cuh"
#include "lib/ops/points/point_kernels.h"

namespace lockstep::kernels {
namespace {

constexpr int kWarp = 32;

template <class Problem>
__global__ void run_threads(Problem problem) {
  if (this_thread() < problem.threads()) problem(this_thread());
}

template <class Problem>
const char* launch_threads(const Problem& problem, void* stream) {
  return queue(run_threads<Problem>, at_least(problem.threads()), stream, problem);
}

/// Two buffers are used alternately, so that one barrier per round is enough.
struct Offers {
  unsigned long long of_warps[2][GpuFarthestPoints::kThreads / kWarp];
};

__global__ void __launch_bounds__(GpuFarthestPoints::kThreads) pick_farthest(GpuFarthestPoints problem) {
  auto& offers = shared_memory<Offers>().of_warps;
  int last = 0;
  for (int round = 0; round < problem.count; ++round) {
    unsigned long long best = problem.offer(blockIdx.x, static_cast<int>(threadIdx.x), round, last);
    for (int step = kWarp / 2; step > 0; step /= 2) best = max(best, __shfl_xor_sync(0xffffffffU, best, step));
    if (threadIdx.x % kWarp == 0) offers[round % 2][threadIdx.x / kWarp] = best;
    __syncthreads();
    for (const unsigned long long offer : offers[round % 2]) best = max(best, offer);
    last = GpuFarthestPoints::point_of(best);
  }
}

}  // namespace

const char* launch(const GpuFarthestPoints& problem, void* stream) {
  return queue(pick_farthest, {dim3(problem.clouds), GpuFarthestPoints::kThreads, sizeof(Offers)}, stream, problem);
}

const char* launch(const GpuNeighbours& problem, void* stream) { return launch_threads(problem, stream); }
const char* launch(const Gather& problem, void* stream) { return launch_threads(problem, stream); }
const char* launch(const GpuScatter& problem, void* stream) { return launch_threads(problem, stream); }

}  // namespace lockstep::kernels
