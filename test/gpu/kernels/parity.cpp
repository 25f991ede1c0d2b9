// Each of our GPU kernels against LibTorch's operations in float64 on the CPU.

#include <ATen/ATen.h>
#include <doctest/doctest.h>
#include <torch/autograd.h>

#include <set>

#include "lib/ops/batch_norm.h"
#include "lib/ops/batched_writes.h"
#include "lib/ops/grouping.h"
#include "lib/ops/point_search.h"
#include "lib/ops/pooling.h"
#include "lib/ops/selective_scan.h"
#include "lib/ops/upsampled_loss.h"
#include "lib/ops/weight_update.h"
#include "test/gpu/kernels/runs.h"

namespace lockstep::test {
namespace {

using ops::Activation;
using Operation = std::function<Tensors(const Tensors&)>;
using Sizes = std::vector<int64_t>;

constexpr std::array kTypes{at::kFloat, at::kBFloat16, at::kHalf};

/// A few roundings of the type.
double tolerance_of(at::ScalarType type) { return type == at::kFloat ? 2e-5 : type == at::kHalf ? 2e-3 : 1.6e-2; }

at::Tensor random(at::IntArrayRef sizes, at::ScalarType type = at::kFloat) { return at::randn(sizes).to(type); }
at::Tensor to_gpu(const at::Tensor& values) { return values.to(first_gpu().id()); }
at::Tensor to_exact(const at::Tensor& values) { return values.is_floating_point() ? values.to(at::kDouble) : values; }

void check_close(const Tensors& found, const Tensors& exact, double tolerance) {
  REQUIRE(found.size() == exact.size());
  for (size_t i = 0; i < exact.size(); ++i) {
    CAPTURE(i);
    REQUIRE(found[i].sizes().equals(exact[i].sizes()));
    CHECK((to_exact(found[i]) - exact[i]).abs().max().item<double>() <=
          tolerance * exact[i].abs().max().item<double>());
  }
}

/// Returns the outputs, and the inputs' gradients for fixed gradients of the outputs, which every type holds exactly.
Tensors run_both_passes(const Operation& operation, Tensors inputs, at::Tensor (*place)(const at::Tensor&)) {
  Tensors leaves;
  for (at::Tensor& input : inputs) {
    input = place(input).detach();
    if (input.is_floating_point()) leaves.push_back(input.requires_grad_());
  }
  Tensors results = operation(inputs);
  Tensors outputs;
  Tensors gradients;
  for (const at::Tensor& result : results) {
    if (!result.requires_grad()) continue;
    const at::Tensor numbers = at::arange(result.numel(), at::kDouble) + std::ssize(outputs) + 1;
    outputs.push_back(result);
    gradients.push_back(
        place(((numbers.square().sin() * 32).round() / 32).view(result.sizes()).to(result.scalar_type())));
  }
  if (outputs.empty()) return results;
  for (const at::Tensor& gradient :
       torch::autograd::grad(outputs, leaves, gradients, {}, false, /*allow_unused=*/true)) {
    if (gradient.defined()) results.push_back(gradient);
  }
  return results;
}

void check_parity(const Operation& ours, const Operation& reference, const Tensors& inputs, double tolerance) {
  check_close(run_repeatedly([&] { return run_both_passes(ours, inputs, to_gpu); }),
              run_both_passes(reference, inputs, to_exact), tolerance);
}

Tensors norm_inputs(const Sizes& sizes, at::ScalarType type) {
  at::manual_seed(sizes[1]);
  return {(at::randn(sizes) * 2 + 5).to(type), random({sizes[1]}), random({sizes[1]}), random(sizes, type)};
}

// One thread's channels or several; one tile, a partial tile or several; one chunk of rows or several.
const std::vector<Sizes> kNormSizes{{3, 5, 7, 3},      {2, 8, 33, 35}, {3, 72, 9, 11},
                                    {2, 37, 3, 5, 19}, {301, 24},      {2, 264, 3}};

}  // namespace

TEST_CASE("batch norm") {
  for (const at::ScalarType type : kTypes) {
    for (int variant = 0; const Sizes& sizes : kNormSizes) {
      for (const Activation activation : {Activation::none, Activation::relu, Activation::leaky_relu}) {
        const bool has_residual = variant % 2 == 0;
        const bool is_used_twice = variant++ % 4 < 2;
        INFO(c10::str(type, at::IntArrayRef(sizes)), " variant ", variant);
        const auto with = [&](auto norm) {
          return [=](const Tensors& in) {
            const auto [output, statistics] =
                norm({in[0], in[1], in[2], has_residual ? in[3] : at::Tensor(), activation});
            return is_used_twice ? Tensors{output, statistics, ops::for_second_use(output)}
                                 : Tensors{output, statistics};
          };
        };
        check_parity(with(ops::batch_norm_training), with(ops::batch_norm_training_reference), norm_inputs(sizes, type),
                     tolerance_of(type));
      }
    }
  }
}

TEST_CASE("batch norm with more rows than its blocks take at once, far from zero") {
  const auto with = [](auto norm) {
    return [=](const Tensors& in) {
      const auto [output, statistics] = norm({in[0], in[1], in[2]});
      return Tensors{output, statistics[1]};
    };
  };
  check_parity(with(ops::batch_norm_training), with(ops::batch_norm_training_reference),
               {random({35001, 32 + 1}) + 100, random({33}), random({33})}, 1e-4);
}

TEST_CASE("batch norm of a misaligned view, whose second use alone has a gradient") {
  const auto with = [](auto norm) {
    return [=](const Tensors& in) {
      return Tensors{
          ops::for_second_use(norm({in[0].slice(0, 1).view({9, 8}), in[1], in[2], {}, Activation::relu}).output)};
    };
  };
  check_parity(with(ops::batch_norm_training), with(ops::batch_norm_training_reference),
               {random({73}), random({8}), random({8})}, tolerance_of(at::kFloat));
}

TEST_CASE("synchronised batch norm") {
  // Two more ranks have the same input and gradient.
  const auto peers = std::make_shared<ops::NormPeers>(ops::NormPeers{[](const at::Tensor& values) { values.mul_(3); }});
  const auto ours = [&](const Tensors& in) {
    const auto [output, statistics] =
        ops::batch_norm_training({in[0], in[1], in[2], in[3], Activation::relu, 1e-5, peers});
    return Tensors{output, statistics};
  };
  const auto reference = [](const Tensors& in) {
    return Tensors{ops::batch_norm_training_reference({in[0], in[1], in[2], in[3], Activation::relu}).output,
                   ops::batch_norm_training_reference({at::cat({in[0], in[0], in[0]}), in[1], in[2]}).statistics};
  };
  for (const at::ScalarType type : kTypes)
    check_parity(ours, reference, norm_inputs({2, 24, 5, 7}, type), tolerance_of(type));
}

TEST_CASE("instance norm, and batch norm with given statistics") {
  for (const at::ScalarType type : kTypes) {
    for (const Sizes& sizes : kNormSizes) {
      INFO(c10::str(type, at::IntArrayRef(sizes)));
      const auto by_sample = [](auto norm) {
        return [=](const Tensors& in) { return Tensors{norm({in[0], in[1], in[2], {}, Activation::leaky_relu})}; };
      };
      const auto given = [](auto norm) {
        return [=](const Tensors& in) {
          const at::NoGradGuard no_gradients;
          return Tensors{norm({in[0], in[1], in[2], in[3], Activation::relu}, in[2] + 5, in[1].abs() + 1)};
        };
      };
      const Tensors inputs = norm_inputs(sizes, type);
      if (sizes.size() > 3)
        check_parity(by_sample(ops::instance_norm), by_sample(ops::instance_norm_reference), inputs,
                     tolerance_of(type));
      check_parity(given(ops::batch_norm_inference), given(ops::batch_norm_inference_reference), inputs,
                   tolerance_of(type));
    }
  }
}

TEST_CASE("a norm and max pooling pass on NaN") {
  const at::Tensor input = random({2, 8, 4, 4});
  input[1][3][2][2] = NAN;
  const at::Tensor ones = to_gpu(at::ones({8}));
  const at::Tensor output = ops::batch_norm_training({to_gpu(input), ones, ones, {}, Activation::relu}).output.cpu();
  CHECK(output.isnan().sum().item<int64_t>() == 2 * 4 * 4);
  CHECK(ops::max_pool(to_gpu(input), {3, 2, 1}).cpu().isnan().equal(at::max_pool2d(input, 3, 2, 1).isnan()));
}

TEST_CASE("max pooling") {
  for (const at::ScalarType type : kTypes) {
    for (const ops::PoolingWindow window : {ops::PoolingWindow{3, 2, 1}, {3, 2, 0}, {2, 2, 1}, {5, 1, 2}, {2, 3, 0}}) {
      for (const int64_t channels : {3, 24}) {
        INFO(c10::str(type), " ", channels, " channels, window ", window.size, " ", window.stride, " ", window.padding);
        // Whole numbers give ties.
        check_parity([&](const Tensors& in) { return Tensors{ops::max_pool(in[0], window)}; },
                     [&](const Tensors& in) {
                       return Tensors{at::max_pool2d(in[0], window.size, window.stride, window.padding)};
                     },
                     {(random({2, channels, 11, 8}) * 2).round().to(type)}, tolerance_of(type));
      }
    }
  }
}

TEST_CASE("batched writes") {
  // More writes than one launch takes, some to the same place, and one whose layouts differ.
  Tensors inputs{random({150, 2049})};
  for (int64_t i = 0; i < 200; ++i) inputs.push_back(random({i % 7 == 0 ? 2049 : 1 + i}, kTypes[i % 3]));
  const auto write = [](const Tensors& in) {
    const at::NoGradGuard no_gradients;
    const at::Tensor to = in[0].clone();
    ops::BatchedWrites writes;
    for (int64_t i = 1; i < std::ssize(in); ++i) {
      const at::Tensor place = to[i < 140 ? i : 140 + i % 5].narrow(0, 0, in[i].numel());
      if (i % 4 == 0) writes.assign(place, i % 8 == 0 ? in[i] : at::Tensor());
      if (i % 4 == 1) writes.add(place, 2.5);
      if (i % 4 > 1) writes.add(place, in[i], 3);
    }
    writes.assign(to[149].narrow(0, 0, 6).view({2, 3}), in[1].narrow(0, 0, 6).view({3, 2}).t());
    writes.flush();
    return Tensors{to};
  };
  check_parity(write, write, inputs, 1e-6);
}

TEST_CASE("the optimisers") {
  using Rule = ops::WeightUpdate::Rule;
  for (const Rule rule : {Rule::sgd, Rule::nesterov, Rule::adam, Rule::adamw}) {
    for (const at::ScalarType type : {at::kBFloat16, at::kHalf}) {
      const bool has_momentum = rule != Rule::sgd || type == at::kHalf;
      const auto take_steps = [&](const Tensors& in) {
        const at::NoGradGuard no_gradients;
        const at::TensorOptions floats = in[0].options().dtype(at::kFloat);
        ops::WeightUpdate update{.rule = rule,
                                 .weights = in[0].clone(),
                                 .first_moments = has_momentum ? at::zeros_like(in[0]) : at::Tensor(),
                                 .second_moments = at::zeros_like(in[0]),
                                 .lowered = at::zeros_like(in[0], type),
                                 .learning_rate = at::full({}, 0.125, in[0].options()),
                                 .first_decay = has_momentum ? 0.9 : 0,
                                 .second_decay = 0.999,
                                 .weight_decay = 0.05,
                                 .epsilon = 1e-3};
        for (int64_t step = 0; step < 4; ++step) {
          update.gradients = in[1][step];
          update.skip = at::full({}, step == 3 ? 1 : 0, floats);
          update.steps = at::full({}, step + 1, floats);
          ops::update_weights(update);
        }
        CHECK(update.lowered.cpu().equal(update.weights.cpu().to(type)));
        return Tensors{update.weights, update.second_moments};
      };
      check_parity(take_steps, take_steps, {random({2052}), random({4, 2052})}, 1e-5);
    }
  }
}

TEST_CASE("upsampling with cross-entropy") {
  for (const Sizes& sizes : {Sizes{3, 5, 41, 37}, {1, 1, 9, 2}, {7, 4, 7, 4}}) {
    const at::Tensor numbers = at::randint(8, {2, sizes[2], sizes[3]});
    const auto with = [](auto loss) { return [=](const Tensors& in) { return Tensors{loss(in[0], in[1])}; }; };
    check_parity(
        with(ops::upsampled_cross_entropy), with(ops::upsampled_cross_entropy_reference),
        {random({2, 7, sizes[0], sizes[1]}), numbers.masked_fill(numbers == 7, ops::kIgnoredLabel).to(at::kByte)},
        2e-5);
  }
}

TEST_CASE("the causal convolution and the selective scan") {
  const std::array orders{ops::TokenOrder{}, ops::TokenOrder{.is_reversed = true}, ops::TokenOrder{.runs = 5}};
  for (size_t i = 0; const Sizes& sizes : {Sizes{1, 5, 1}, {2, 65, 21}, {1, 130, 32}}) {
    const at::ScalarType type = kTypes[(i + 2) % 3];
    const ops::TokenOrder order = orders[i++];
    const int64_t channels = sizes[2];
    for (const at::ScalarType each : std::set{at::kFloat, type}) {
      const auto convolving = [=](auto convolve) {
        return [=](const Tensors& in) { return Tensors{convolve(in[0], in[1], in[2], order)}; };
      };
      check_parity(convolving(ops::causal_convolution), convolving(ops::causal_convolution_reference),
                   {random(sizes, each), random({channels, 1, 4}), random({channels})}, tolerance_of(each));
      const auto scanning = [=](auto scan) {
        return [=](const Tensors& in) { return Tensors{scan({in[0], in[1], in[2], in[3], in[4], in[5], order})}; };
      };
      check_parity(scanning(ops::selective_scan), scanning(ops::selective_scan_reference),
                   {random(sizes, each), random(sizes, each), random({sizes[0], sizes[1], 32}, each),
                    -random({channels, 16}).exp(), random({channels}), random({channels}) - 3},
                   tolerance_of(each));
    }
  }
}

TEST_CASE("the point searches and grouping") {
  // Whole numbers keep the distances exact, and give ties.
  const auto cloud = [](int64_t points) { return (random({3, points, 3}) * 9).round(); };
  for (const int64_t points : {17, 515, 1031}) {
    const auto with = [](auto nearest, auto farthest) {
      return [=](const Tensors& in) {
        return Tensors{nearest(in[0], in[1], 1), nearest(in[0], in[1], 13), farthest(in[1], 15, 20.0)};
      };
    };
    check_parity(with(ops::nearest_neighbours, ops::farthest_points),
                 with(ops::nearest_neighbours_reference, ops::farthest_points_reference), {cloud(43), cloud(points)},
                 0);
  }
  const auto with = [](auto group) {
    return [=](const Tensors& in) { return Tensors{group({in[0], in[1], in[2], in[3]})}; };
  };
  check_parity(with(ops::group), with(ops::group_reference),
               {random({3, 29, 7}), at::randint(29, {3, 37, 5}, at::kLong), random({3, 37, 7}), random({3, 37, 5, 7})},
               1e-6);
}

}  // namespace lockstep::test
