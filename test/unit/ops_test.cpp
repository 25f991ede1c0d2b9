#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <torch/autograd.h>

#include "lib/core/random.h"
#include "lib/ops/batch_norm.h"
#include "lib/ops/convolution.h"
#include "lib/ops/dense.h"
#include "lib/ops/loss/upsampled_loss_kernels.h"
#include "lib/ops/pooling.h"
#include "lib/ops/tuning.h"
#include "lib/ops/upsampled_loss.h"
#include "test/unit/tensor_support.h"

namespace lockstep::test {
namespace {

TEST_CASE("convolution equals its reference") {
  struct Case {
    std::vector<int64_t> input;
    int64_t outputs, kernel, stride, padding, dilation;
  };
  std::vector<Case> cases = {
      {{2, 3, 33, 29}, 64, 7, 2, 3, 1}, {{3, 1, 28, 28}, 16, 3, 1, 1, 1},  {{5, 16, 28, 28}, 16, 3, 1, 1, 1},
      {{2, 17, 9, 11}, 5, 3, 2, 1, 1},  {{2, 64, 7, 7}, 48, 1, 1, 0, 1},   {{3, 20, 7, 6}, 33, 1, 2, 0, 1},
      {{1, 32, 1, 1}, 32, 3, 1, 1, 1},  {{2, 8, 12, 13}, 8, 3, 1, 2, 2},   {{2, 5, 6, 7, 5}, 9, 3, 1, 1, 1},
      {{3, 48, 13, 6}, 80, 3, 1, 1, 1}, {{9, 64, 14, 14}, 32, 3, 1, 1, 1}, {{2, 35, 17, 9}, 37, 3, 1, 1, 1},
      {{40, 32, 7, 7}, 64, 3, 1, 1, 1}, {{4, 16, 28, 28}, 32, 3, 2, 1, 1}, {{2, 32, 10, 10}, 32, 3, 1, 0, 1},
      {{2, 6, 19}, 4, 3, 1, 1, 1},      {{1, 1, 1, 1}, 1, 1, 1, 0, 1},     {{7, 256, 14, 14}, 128, 3, 1, 1, 1}};
  cases.push_back({{4, 8, 16, 16}, 16, 1, 2, 0, 1});
  cases.push_back({{2, 16, 6, 5}, 8, 3, 1, 6, 6});
  cases.push_back({{2, 16, 7, 5}, 8, 3, 1, 6, 6});
  cases.push_back({{3, 32, 23, 18}, 48, 3, 1, 0, 1});
  cases.push_back({{70, 16, 6, 7}, 16, 3, 1, 0, 1});
  cases.push_back({{32, 80, 1, 1}, 96, 3, 1, 1, 1});
  cases.push_back({{3, 16, 1, 1}, 16, 3, 2, 1, 1});
  Random random(1);
  for (int i = 0; i < 100; ++i) {
    const auto channels = [&] { return random.chance(0.5) ? 16 * (1 + random.below(5)) : 1 + random.below(20); };
    const int64_t kernel = std::array{1, 3, 3, 3, 5}.at(random.below(5));
    cases.push_back({{1 + random.below(9), channels(), 1 + random.below(24), 1 + random.below(24)},
                     channels(),
                     kernel,
                     1 + random.below(2),
                     kernel / 2,
                     1});
  }
  at::manual_seed(1);
  for (const Case& c : cases) {
    INFO(c10::str(at::IntArrayRef(c.input), " to ", c.outputs, ", kernel ", c.kernel));
    const auto each_axis = [&](int64_t value) { return std::vector<int64_t>(c.input.size() - 2, value); };
    std::vector<int64_t> weight = each_axis(c.kernel);
    weight.insert(weight.begin(), {c.outputs, c.input[1]});
    const ops::ConvolutionGeometry geometry{each_axis(c.stride), each_axis(c.padding), each_axis(c.dilation)};
    check_parity([&](const Tensors& in) { return Tensors{ops::convolution(in[0], in[1], geometry)}; },
                 [&](const Tensors& in) { return Tensors{ops::convolution_reference(in[0], in[1], geometry)}; },
                 {at::randn(c.input), at::randn(weight)}, 2e-5);
  }
}

TEST_CASE("convolution equals its reference on 64 threads, which divide even one image") {
  struct Case {
    std::vector<int64_t> input;
    int64_t outputs, kernel, stride, dilation;
  };
  at::manual_seed(6);
  for (const Case& c : std::vector<Case>{{{2, 3, 97, 90}, 64, 7, 2, 1},       // Sliding windows.
                                         {{1, 32, 61, 70}, 64, 3, 2, 1},      // The same, with the input's gradient.
                                         {{2, 40, 30, 31}, 72, 3, 1, 2},      // Unfolded.
                                         {{2, 64, 60, 61}, 80, 1, 1, 1},      // A matrix product with long sums.
                                         {{2, 72, 27, 30}, 100, 3, 1, 1},     // Winograd, with padded channels.
                                         {{1, 24, 11, 14, 15}, 40, 3, 1, 1},  // Threads divide a tile's slices.
                                         {{2, 8, 9, 50, 47}, 8, 3, 1, 1}}) {  // Each thread has its own tiles.
    INFO(c10::str(at::IntArrayRef(c.input), " to ", c.outputs, ", kernel ", c.kernel));
    const auto each_axis = [&](int64_t value) { return std::vector<int64_t>(c.input.size() - 2, value); };
    std::vector<int64_t> weight = each_axis(c.kernel);
    weight.insert(weight.begin(), {c.outputs, c.input[1]});
    const ops::ConvolutionGeometry geometry{each_axis(c.stride), each_axis(c.kernel / 2 * c.dilation),
                                            each_axis(c.dilation)};
    check_parity([&](const Tensors& in) { return Tensors{ops::convolution(in[0], in[1], geometry)}; },
                 [&](const Tensors& in) { return Tensors{ops::convolution_reference(in[0], in[1], geometry)}; },
                 {at::randn(c.input), at::randn(weight)}, 2e-5, /*also_on=*/64);
  }
}

TEST_CASE("convolution equals its reference with unequal sides, and with either gradient alone") {
  at::manual_seed(4);
  const at::Tensor input = at::randn({5, 16, 23, 19});
  for (const auto& [kernel, stride, padding] :
       std::vector<std::array<std::vector<int64_t>, 3>>{{{{1, 7}, {1, 1}, {0, 3}}},
                                                        {{{7, 1}, {1, 1}, {3, 0}}},
                                                        {{{2, 5}, {3, 2}, {1, 0}}},
                                                        {{{3, 3}, {1, 1}, {1, 1}}},
                                                        {{{3, 3}, {1, 1}, {0, 0}}},
                                                        {{{1, 1}, {2, 3}, {0, 0}}}}) {
    INFO(c10::str(at::IntArrayRef(kernel), " by ", at::IntArrayRef(stride)));
    const ops::ConvolutionGeometry geometry{stride, padding, {1, 1}};
    const Tensors both{input, at::randn({48, 16, kernel[0], kernel[1]})};
    for (const size_t learns : {0, 1}) {
      const auto with = [&](auto convolve) {
        return [&, convolve](const Tensors& in) {
          const at::Tensor fixed = both[1 - learns].to(in[0].scalar_type());
          return Tensors{learns == 0 ? convolve(in[0], fixed, geometry) : convolve(fixed, in[0], geometry)};
        };
      };
      check_parity(with(ops::convolution), with(ops::convolution_reference), {both[learns]}, 2e-5);
    }
  }
}

TEST_CASE("a linear layer equals its reference, for long, thin and odd matrices in any layout") {
  std::vector<std::array<int64_t, 3>> cases = {{1, 1, 1},        {8, 1, 70},    {32, 900, 700},
                                               {700, 130, 1100}, {1001, 17, 1}, {5, 3000, 3}};
  Random random(3);
  for (int i = 0; i < 40; ++i) cases.push_back({1 + random.below(300), 1 + random.below(150), 1 + random.below(150)});
  at::manual_seed(3);
  for (const auto& [rows, inputs, outputs] : cases) {
    INFO(c10::str(rows, " x ", inputs, " to ", outputs));
    const bool turns = random.chance(0.3);
    const auto laid_out = [=](const at::Tensor& values) { return turns ? values.t().contiguous().t() : values; };
    check_parity([&](const Tensors& in) { return Tensors{ops::linear(laid_out(in[0]), laid_out(in[1]))}; },
                 [](const Tensors& in) { return Tensors{at::linear(in[0], in[1])}; },
                 {at::randn({rows, inputs}), at::randn({outputs, inputs})}, 2e-5);
  }
}

TEST_CASE("batch norm equals its reference, with and without shortcut and activation") {
  const std::vector<std::vector<int64_t>> shapes = {{5, 3},         {3, 1, 5, 7},     {4, 16, 28, 28}, {2, 37, 3, 5},
                                                    {3, 300, 7, 7}, {2, 24, 5, 4, 3}, {2, 64, 40, 40}};
  at::manual_seed(2);
  for (const auto& shape : shapes) {
    for (const int variant : {0, 1, 2, 3}) {
      INFO(c10::str(at::IntArrayRef(shape), ", variant ", variant));
      Tensors inputs{at::randn(shape) * 2 + 1, at::randn({shape[1]}), at::randn({shape[1]})};
      if (variant >= 2) inputs.push_back(at::randn(shape));
      const auto arguments = [&](const Tensors& in) -> ops::BatchNormInputs {
        return {in[0], in[1], in[2], in.size() > 3 ? in[3] : at::Tensor(),
                variant % 2 == 1 ? ops::Activation::relu : ops::Activation::none};
      };
      const auto through = [&](auto* function) {
        return [&, function](const Tensors& in) {
          const ops::BatchNormResult result = function(arguments(in));
          return Tensors{result.output, result.statistics};
        };
      };
      check_parity(through(ops::batch_norm_training), through(ops::batch_norm_training_reference), inputs, 1e-5);

      const at::NoGradGuard inference;
      const at::Tensor mean = at::randn({shape[1]});
      const at::Tensor variance = at::rand({shape[1]}) + 0.1;
      CHECK(at::allclose(ops::batch_norm_inference(arguments(inputs), mean, variance),
                         ops::batch_norm_inference_reference(arguments(inputs), mean, variance), 1e-5, 1e-5));
    }
  }
}

TEST_CASE("batch norm keeps a small variance beside a large mean, and passes a NaN on") {
  const at::Tensor input = at::randn({8, 16, 32, 32}) * 0.01 + 100;
  const ops::BatchNormInputs in{input, at::ones({16}), at::zeros({16}), {}, ops::Activation::relu};
  CHECK(at::allclose(ops::batch_norm_training(in).statistics[1].to(at::kDouble), input.to(at::kDouble).var({0, 2, 3}),
                     1e-4));
  input[3][2][1][0] = NAN;
  CHECK(ops::batch_norm_training(in).output.select(1, 2).isnan().all().item<bool>());
}

TEST_CASE("pooling equals its reference, also where values tie") {
  Random random(5);
  at::manual_seed(5);
  for (int i = 0; i < 40; ++i) {
    const int64_t size = 1 + random.below(5);
    const ops::PoolingWindow window{size, 1 + random.below(4), random.below(size / 2 + 1)};
    const at::Tensor input =
        at::randint(1, 6, {1 + random.below(3), 1 + random.below(40), size + random.below(30), size + random.below(30)},
                    at::kFloat);
    INFO(c10::str(input.sizes(), ", window ", size, ", stride ", window.stride, ", padding ", window.padding));
    // Twice, since run() gives the first element of a result no gradient.
    const auto with = [](auto pool) {
      return [=](const Tensors& in) { return Tensors{pool(in[0]).repeat({2, 1, 1, 1})}; };
    };
    check_parity(with([&](const at::Tensor& x) { return ops::max_pool(x, window); }),
                 with([&](const at::Tensor& x) { return at::max_pool2d(x, size, window.stride, window.padding); }),
                 {input}, 1e-6);
    check_parity(with([&](const at::Tensor& x) { return ops::average_pool(x, window); }),
                 with([&](const at::Tensor& x) { return at::avg_pool2d(x, size, window.stride, window.padding); }),
                 {input}, 1e-6);
  }
  const at::Tensor input = at::ones({1, 3, 4, 4});
  input[0][1][2][2] = NAN;
  CHECK(ops::max_pool(input, {2, 2}).isnan().equal(at::max_pool2d(input, 2, 2).isnan()));
}

TEST_CASE("the switch selects the reference") {
  const at::Tensor input = at::randn({2, 4, 5, 5}).requires_grad_();
  const auto node = [&] {
    return ops::convolution(input, at::randn({4, 4, 1, 1}), {{1, 1}, {0, 0}, {1, 1}}).grad_fn()->name();
  };
  CHECK(node().find("TunedConvolution") != std::string::npos);
  ops::enable_tuned_kernels(false);
  CHECK(node() == "ConvolutionBackward0");
  ops::enable_tuned_kernels(true);
}

TEST_CASE("the upsampled cross-entropy equals its reference, on the CPU and in the GPU's threads") {
  Random random(2);
  at::manual_seed(2);
  for (int i = 0; i < 60; ++i) {
    const auto up_to = [&](int most) { return static_cast<int>(1 + random.below(most)); };
    kernels::GpuUpsampledLoss problem{{up_to(3), 1 + up_to(20), up_to(9), up_to(9), up_to(70), up_to(70)}, up_to(4)};
    const at::Tensor rows =
        at::randn({problem.images, problem.rows, problem.columns, problem.classes}) * (i % 4 == 0 ? 40 : 2);
    const at::Tensor numbers = at::randint(problem.classes + 1, {problem.images, problem.height, problem.width});
    const at::Tensor labels = numbers.masked_fill(numbers == problem.classes, ops::kIgnoredLabel).to(at::kByte);
    labels[0][0][0] = 1;
    INFO(c10::str(rows.sizes(), " to ", labels.sizes()));
    // Twice, since run() gives the first element of a result no gradient.
    const auto with = [&](auto loss) {
      return [=](const Tensors& in) { return Tensors{loss(in[0], labels).expand({2})}; };
    };
    check_parity(with(ops::upsampled_cross_entropy), with(ops::upsampled_cross_entropy_reference),
                 {rows.permute({0, 3, 1, 2})}, 1e-4);

    const at::Tensor per_pixel = at::empty({2, labels.numel()});
    const at::Tensor gradients = at::empty({problem.parts, rows.numel()});
    problem.logits = rows.const_data_ptr<float>();
    problem.labels = labels.const_data_ptr<uint8_t>();
    problem.log_sums = per_pixel[0].data_ptr<float>();
    problem.losses = per_pixel[1].data_ptr<float>();
    problem.gradients = gradients.data_ptr<float>();
    for (int64_t thread = 0; thread < problem.pixels(); ++thread) problem.measure_pixel(thread);
    for (int64_t thread = 0; thread < problem.gradient_values(); ++thread) problem.gather_gradient(thread);
    const at::Tensor exact = rows.to(at::kDouble).requires_grad_();
    const at::Tensor expected = ops::upsampled_cross_entropy_reference(exact.permute({0, 3, 1, 2}), labels);
    CHECK(per_pixel[1].sum().item<double>() == doctest::Approx(expected.item<double>()).epsilon(1e-4));
    const at::Tensor gradient = torch::autograd::grad({expected}, {exact})[0].flatten();
    CHECK((gradients.sum(0) - gradient).abs().max().item<double>() <= 1e-4 * (1 + gradient.abs().max().item<double>()));
  }
  const at::Tensor logits = at::zeros({1, 3, 2, 2});
  CHECK(ops::upsampled_cross_entropy(logits, at::full({1, 8, 8}, ops::kIgnoredLabel, at::kByte)).item<double>() == 0);
  logits[0][2][1][1] = NAN;
  CHECK(std::isnan(ops::upsampled_cross_entropy(logits, at::zeros({1, 8, 8}, at::kByte)).item<double>()));
}

}  // namespace
}  // namespace lockstep::test
