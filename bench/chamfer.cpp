// Times our Chamfer distance of 8,192 x 8,192 points against LibTorch's cdist and min, in alternation on one core.

#include "lib/ops/chamfer.h"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include "lib/core/clock.h"
#include "lib/device/cpu.h"

namespace {

constexpr int64_t kPoints = 8192;
constexpr int64_t kRounds = 9;

at::Tensor on_sphere() {
  const at::Tensor cloud = at::randn({1, kPoints, 3});
  return cloud / at::linalg_vector_norm(cloud, 2, 2, /*keepdim=*/true);
}

void compare(std::string_view name, const at::Tensor& first, const at::Tensor& second) {
  const at::Tensor seconds = at::empty({2, kRounds}, at::kDouble);
  std::array<double, 2> results{};
  for (int64_t round = 0; round < kRounds; ++round) {
    const lockstep::Stopwatch ours;
    results[0] = lockstep::ops::Chamfer(first, second).sum_of_means().item<double>();
    seconds[0][round] = ours.seconds();
    const lockstep::Stopwatch theirs;
    // amin, which gives no indices, is the faster min.
    const at::Tensor gaps = at::cdist(first, second);
    results[1] = (gaps.amin(2).square().mean() + gaps.amin(1).square().mean()).item<double>();
    seconds[1][round] = theirs.seconds();
  }
  const at::Tensor ratios = seconds[1] / seconds[0];
  fmt::print("{}: {:.2f} ms against {:.0f} ms, {:.0f}x ({:.0f} to {:.0f}); distances {:.5g} and {:.5g}\n", name,
             1e3 * seconds[0].median().item<double>(), 1e3 * seconds[1].median().item<double>(),
             ratios.median().item<double>(), ratios.min().item<double>(), ratios.max().item<double>(), results[0],
             results[1]);
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape)
  at::manual_seed(1);
  lockstep::prepare_cpu(1);  // Uses our allocator, so that the matrix costs no page faults after the first round.
  compare("two samples of a sphere", on_sphere(), on_sphere());
  compare("two samples of a cube's interior", at::rand({1, kPoints, 3}), at::rand({1, kPoints, 3}));
  compare("a sphere and a tiny cluster at its centre, the worst case", on_sphere(), on_sphere() * 1e-3);
}
