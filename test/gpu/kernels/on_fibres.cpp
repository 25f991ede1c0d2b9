// Runs the parity tests in every order of threads, and tests the fibres' own checks.

#include <ATen/ATen.h>
#include <doctest/doctest.h>
#include <torch/autograd.h>

#include "lib/ops/batch_norm.h"
#include "lib/ops/gpu/gpu_support.h"
#include "lib/ops/point_search.h"
#include "lib/ops/pool/gpu_pooling_kernels.h"
#include "lib/ops/selective_scan.h"
#include "lib/ops/weight_update.h"
#include "test/gpu/kernels/runs.h"
#include "test/simulated_gpu/fibres.h"
#include "test/simulated_gpu/work.h"

namespace lockstep::test {
namespace {

using simulation::schedule;
using Order = simulation::Schedule::Order;

Tensors run_in(Order order, const std::function<Tensors()>& kernels) {
  schedule().order = order;
  return on_cpu(kernels());
}

/// Runs every kernel that has a barrier.
Tensors run_kernels_with_barriers() {
  at::manual_seed(1);
  const auto random = [](at::IntArrayRef sizes) { return at::randn(sizes).to(first_gpu().id()); };
  const Tensors in{random({3, 16, 13, 13}).requires_grad_(), random({16}).requires_grad_(),
                   random({16}).requires_grad_()};
  const at::Tensor output = ops::batch_norm_training({in[0], in[1], in[2], {}, ops::Activation::relu}).output;
  Tensors results = torch::autograd::grad({output}, in, {random(output.sizes())});
  const ops::WeightUpdate update{.weights = random({64}),
                                 .gradients = random({64}),
                                 .lowered = random({64}).to(at::kBFloat16),
                                 .learning_rate = random({})};
  ops::update_weights(update);
  results.insert(results.end(), {output, update.weights, ops::farthest_points(random({1, 700, 3}), 9)});

  const Tensors of_scan{random({1, 70, 20}),     random({1, 70, 20}), random({1, 70, 32}),
                        -random({20, 16}).exp(), random({20}),        random({20}) - 3};
  for (const at::Tensor& each : of_scan) each.requires_grad_();
  const at::Tensor scanned =
      ops::selective_scan({of_scan[0], of_scan[1], of_scan[2], of_scan[3], of_scan[4], of_scan[5], {}});
  std::ranges::copy(torch::autograd::grad({scanned}, of_scan, {random(scanned.sizes())}), std::back_inserter(results));
  results.push_back(scanned);
  return results;
}

}  // namespace

Tensors run_repeatedly(const std::function<Tensors()>& kernels) {
  Tensors first = run_in(Order::forward, kernels);
  // The trials are over by now, so these can only be the kernels under test, and not a fallback.
  simulation::work() = {};
  CHECK(are_equal(run_in(Order::reversed, kernels), first));
  CHECK(simulation::work().kernels["a kernel of ours"] > 0);
  CHECK(are_equal(run_in(Order::random, kernels), first));
  return first;
}

TEST_CASE("removing any one barrier changes a result or breaks a rule") {
  const Tensors right = run_repeatedly(run_kernels_with_barriers);
  const std::set<std::string> barriers = schedule().barriers;
  MESSAGE(barriers.size(), " barriers");  // test_kernels.py compares this with the number in the source.
  const auto goes_wrong = [&](Order order) {
    try {
      return !are_equal(run_in(order, run_kernels_with_barriers), right);
    } catch (const std::exception&) {
      return true;
    }
  };
  for (const std::string& barrier : barriers) {
    CAPTURE(barrier);
    schedule().removed_barrier = barrier;
    CHECK(std::ranges::any_of(std::array{Order::forward, Order::reversed, Order::random}, goes_wrong));
    schedule().removed_barrier.clear();
    REQUIRE(!goes_wrong(Order::forward));
  }
}

TEST_CASE("a misaligned wide load is refused") {
  const at::Tensor values = at::zeros({64}).to(first_gpu().id());
  const auto pool_from = [&](int64_t offset) {
    auto* const memory = values.data_ptr<float>();
    ops::run_on_gpu(values.device(), kernels::GpuMaxPool{{kernels::NumberType::float32, 1, 4, 1, 1, 1, 1, 1, 1, 0},
                                                         memory + offset,
                                                         memory + 16,
                                                         reinterpret_cast<uint8_t*>(memory + 32)});
  };
  CHECK_NOTHROW(pool_from(4));
  CHECK_THROWS_WITH(pool_from(1), doctest::Contains("misaligned"));
}

TEST_CASE("a barrier that some threads miss is refused") {
  const auto diverges = [] {
    if (simulation::threadIdx.x < 40) simulation::exchange_in_warp(0, 1);
  };
  CHECK_THROWS_WITH(simulation::run_grid({1, 64, 0, diverges}), doctest::Contains("others never reach"));
}

}  // namespace lockstep::test
