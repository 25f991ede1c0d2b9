#include <ATen/ATen.h>

#include "lib/core/random.h"
#include "lib/device/bf16_unit.h"
#include "lib/device/precision.h"
#include "lib/nn/pointwise.h"
#include "lib/ops/bf16/layout_simd.h"
#include "lib/ops/conv/convolution_kernel.h"
#include "lib/ops/edge_products.h"
#include "lib/ops/grouping.h"
#include "lib/ops/packed_weights.h"
#include "lib/ops/pooling.h"
#include "lib/ops/row_norm.h"
#include "lib/ops/row_program.h"
#include "lib/ops/segments.h"
#include "lib/ops/tuning.h"
#include "test/unit/tensor_support.h"

namespace lockstep::test {
namespace {

/// Runs `action` on each unit of this processor, on several thread counts, and emulated in each instruction set.
void in_every_way(const std::function<void()>& action) {
  const Bf16Unit usual = bf16_unit();
  for (const Bf16Unit unit : supported_bf16_units()) {
    if (unit == Bf16Unit::emulated_amx && !HWY_ARCH_X86) continue;  // It stands in for a unit that only x86 has.
    INFO(std::string(name_of(unit)));
    use_bf16_unit(unit);
    at::set_num_threads(1);
    unit == Bf16Unit::emulated ? for_each_instruction_set(action) : action();
  }
  use_bf16_unit(usual);
  for (const int threads : {2, 7}) {
    CAPTURE(threads);
    at::set_num_threads(threads);
    action();
  }
  at::set_num_threads(1);
}

/// The first `activations` inputs are converted to bfloat16, as an earlier layer would have left them.
Operation under_autocast(const Operation& operation, size_t activations) {
  return [=](Tensors in) {
    for (size_t i = 0; i < activations; ++i) in[i] = in[i].to(at::kBFloat16);
    const Autocast autocast(Precision::named("bf16", at::kCPU));
    return operation(in);
  };
}

Tensors run_reference(const Operation& operation, const Tensors& inputs, at::ScalarType type) {
  ops::enable_tuned_kernels(false);
  Tensors results = run(operation, inputs, type);
  ops::enable_tuned_kernels(true);
  return results;
}

/// Checks that the error of each result against float64 is at most twice that of LibTorch's operations under autocast.
void check_against_autocast(const Operation& operation, const Tensors& inputs, size_t activations) {
  const Tensors exact = run_reference(operation, inputs, at::kDouble);
  const Tensors of_autocast = run_reference(under_autocast(operation, activations), inputs, at::kFloat);
  in_every_way([&] {
    const Tensors found = run(under_autocast(operation, activations), inputs, at::kFloat);
    for (size_t i = 0; i < exact.size(); ++i) {
      INFO("result ", i);
      REQUIRE(found[i].sizes().equals(exact[i].sizes()));
      const auto error = [&](const at::Tensor& values) {
        return (values.to(at::kDouble) - exact[i]).norm().item<double>();
      };
      // Where autocast computes in float32 too, both errors are mere float32 rounding.
      CHECK(error(found[i]) <= 2 * error(of_autocast[i]) + 1e-6 * exact[i].norm().item<double>());
    }
  });
}

/// On small whole numbers every product and sum is exact, so the results must equal the rounded float64 ones.
void check_exactly(const Operation& operation, const std::vector<std::vector<int64_t>>& shapes, size_t activations) {
  Tensors inputs;
  for (const auto& shape : shapes) inputs.push_back(at::randint(-3, 4, shape, at::kFloat));
  const auto results_of = [&](const Operation& variant, at::ScalarType type) {
    Tensors leaves;
    for (const at::Tensor& input : inputs) leaves.push_back(input.to(type).detach().requires_grad_());
    Tensors results = variant(leaves);
    const at::Tensor gradient = (3 * pattern(results[0].sizes(), 1)).round().to(results[0].scalar_type());
    std::ranges::copy(torch::autograd::grad(results, leaves, {gradient}), std::back_inserter(results));
    return results;
  };
  Tensors expected = results_of(operation, at::kDouble);
  for (size_t i = 0; i <= activations; ++i) expected[i] = expected[i].to(at::kBFloat16);
  in_every_way([&] {
    const Tensors found = results_of(under_autocast(operation, activations), at::kFloat);
    CHECK((found[0].scalar_type() == at::kBFloat16));
    for (size_t i = 0; i < expected.size(); ++i) {
      INFO("result ", i);
      CHECK(found[i].to(at::kDouble).equal(expected[i].to(at::kDouble)));
    }
  });
}

TEST_CASE("conversion to bf16 rounds as LibTorch does") {
  at::manual_seed(1);
  const at::Tensor special = at::tensor({0.0F, -0.0F, INFINITY, -INFINITY, 1.00390625F, 1.01171875F, 3.4e38F});
  const at::Tensor values = at::cat({at::randn({1000}) * at::randn({1000}).mul(10).exp(), special});
  const at::Tensor all_ones = at::full({3}, 0x7FFFFFFF, at::kInt).view(at::kFloat);  // A NaN that rounding could wrap.
  const auto converted = [](const at::Tensor& from) {
    at::Tensor to = at::empty_like(from, at::kBFloat16);
    simd::convert(from.const_data_ptr<float>(), from.numel(), static_cast<simd::Bf16*>(to.data_ptr()));
    return to;
  };
  for_each_instruction_set([&] {
    CHECK(converted(values).view(at::kShort).equal(values.to(at::kBFloat16).view(at::kShort)));
    CHECK(converted(all_ones).isnan().all().item<bool>());
  });
}

struct ConvolutionCase {
  std::vector<int64_t> input;
  std::vector<int64_t> weight;
  ops::ConvolutionGeometry geometry;

  Operation operation() const {
    return [*this](const Tensors& in) { return Tensors{ops::convolution(in[0], in[1], geometry)}; };
  }
  /// Winograd's algorithm rounds its transformed operands, so it is not exact on whole numbers.
  bool takes_winograd() const {
    std::vector<int64_t> output{input[0], weight[0]};
    for (size_t axis = 2; axis < input.size(); ++axis)
      output.push_back(input[axis] + 2 * geometry.padding[axis - 2] - weight[axis] + 1);
    return ops::make_int16_winograd_kernel({input, weight, output, geometry}) != nullptr;
  }
  std::string text() const {
    return c10::str(at::IntArrayRef(input), " by ", at::IntArrayRef(weight), ", stride ",
                    at::IntArrayRef(geometry.stride), ", padding ", at::IntArrayRef(geometry.padding), ", dilation ",
                    at::IntArrayRef(geometry.dilation));
  }
};

ConvolutionCase random_convolution(Random& random) {
  const auto channels = [&] { return random.chance(0.4) ? 16 * (1 + random.below(4)) : 1 + random.below(40); };
  ConvolutionCase c{{1 + random.below(4), channels()}};
  c.weight = {channels(), c.input[1]};
  const int64_t axes = 1 + random.below(3);
  for (int64_t axis = 0; axis < axes; ++axis) {
    const int64_t kernel = 1 + random.below(axes == 3 ? 3 : 5);
    const int64_t dilation = random.chance(0.2) ? 2 + random.below(4) : 1;
    const int64_t padding = random.below(dilation * (kernel - 1) + 2);
    c.weight.push_back(kernel);
    c.input.push_back(std::max(1 + random.below(axes == 3 ? 7 : 16), dilation * (kernel - 1) + 1 - 2 * padding));
    c.geometry.stride.push_back(random.chance(0.6) ? 1 : 2 + random.below(2));
    c.geometry.padding.push_back(padding);
    c.geometry.dilation.push_back(dilation);
  }
  return c;
}

TEST_CASE("a direct bf16 convolution is exact on whole numbers, for any geometry") {
  std::vector<ConvolutionCase> cases = {
      {{2, 3, 61, 59}, {64, 3, 7, 7}, {{2, 2}, {3, 3}, {1, 1}}},     // A first layer, whose chunks span pixels.
      {{2, 160, 3, 3}, {200, 160, 3, 3}, {{1, 1}, {1, 1}, {1, 1}}},  // More weights than pixels.
      {{2, 160, 5, 4}, {200, 160, 3, 3}, {{2, 2}, {1, 1}, {1, 1}}},  // The same, with phases.
      {{5, 64, 1, 1}, {48, 64, 3, 3}, {{1, 1}, {1, 1}, {1, 1}}},     // Only the centre tap touches the image.
      {{1, 8, 4, 50, 47}, {8, 8, 3, 3, 3}, {{1, 1, 1}, {1, 1, 1}, {1, 1, 1}}},  // A window for each slice.
      {{3, 40, 37, 35}, {150, 40, 1, 1}, {{1, 1}, {0, 0}, {1, 1}}},             // Many blocks of cells.
      {{2, 5, 1, 1}, {4, 5, 1, 1}, {{2, 2}, {1, 1}, {1, 1}}}};                  // Every tap falls on padding.
  Random random(3);
  while (cases.size() < 90) {
    if (const ConvolutionCase c = random_convolution(random); !c.takes_winograd()) cases.push_back(c);
  }
  at::manual_seed(3);
  for (const ConvolutionCase& c : cases) {
    INFO(c.text());
    check_exactly(c.operation(), {c.input, c.weight}, /*activations=*/random.below(2));
  }
}

TEST_CASE("a bf16 dense layer is exact on whole numbers, for any shape and layout") {
  Random random(4);
  at::manual_seed(4);
  std::vector<std::array<int64_t, 3>> cases = {{1, 1, 1}, {4, 700, 500}, {900, 70, 130}, {333, 3, 1}};
  while (cases.size() < 30) cases.push_back({1 + random.below(100), 1 + random.below(100), 1 + random.below(100)});
  for (const auto& [rows, inputs, outputs] : cases) {
    INFO(c10::str(rows, " x ", inputs, " to ", outputs));
    const bool turns = random.chance(0.5);
    const auto laid_out = [=](const at::Tensor& values) { return turns ? values.mT().contiguous().mT() : values; };
    check_exactly([&](const Tensors& in) { return Tensors{ops::linear(laid_out(in[0]), laid_out(in[1]))}; },
                  {{rows, inputs}, {outputs, inputs}}, random.below(2));
    const int64_t more = 1 + random.below(40);
    const double slope = std::array{0.0, 0.5, 1.0}.at(random.below(3));
    check_exactly(
        [&](const Tensors& in) {
          return Tensors{ops::dense({{in[0], in[1]}, {in[2], laid_out(in[3])}, in[4], slope})};
        },
        {{2, rows, inputs},
         {2, rows, more},
         {outputs, inputs},
         {outputs, more},
         random.chance(0.5) ? std::vector{outputs} : std::vector<int64_t>{2, outputs}},
        random.below(3));
  }
}

TEST_CASE("a NaN in one row of a bf16 linear layer reaches no other row") {
  for (const int64_t width : {3, 32, 45}) {
    const at::Tensor input = at::ones({40, width});
    input[7][0] = NAN;
    const Autocast autocast(Precision::named("bf16", at::kCPU));
    CHECK(ops::linear(input, at::ones({20, width})).isnan().any(1).equal(at::arange(40) == 7));
  }
}

TEST_CASE("packed parameters are kept only within the scope, and packed temporaries never") {
  const at::Tensor input = at::ones({3, 40});
  const at::Tensor parameter = at::ones({20, 40}).requires_grad_();
  const at::Tensor temporary = at::ones({20, 40});
  const Autocast autocast(Precision::named("bf16", at::kCPU));
  const auto result = [&](const at::Tensor& weight) { return ops::linear(input, weight)[0][0].item<double>(); };
  {
    const ops::KeepPackedWeights scope;
    CHECK(result(parameter) + result(temporary) == 80);
    parameter.detach().fill_(2);
    temporary.fill_(2);
    CHECK(result(parameter) == 40);
    CHECK(result(temporary) == 80);
  }
  CHECK(result(parameter) == 80);
}

TEST_CASE("kept weights give the same bits as weights that are packed for each pass") {
  at::manual_seed(5);
  for (const ConvolutionCase& c : {ConvolutionCase{{2, 160, 5, 4}, {200, 160, 3, 3}, {{2, 2}, {1, 1}, {1, 1}}},
                                   ConvolutionCase{{2, 20, 15, 14}, {20, 20, 3, 3}, {{1, 1}, {1, 1}, {1, 1}}},
                                   ConvolutionCase{{5, 32, 15, 14}, {32, 32, 3, 3}, {{1, 1}, {1, 1}, {1, 1}}}}) {
    const Tensors inputs{at::randn(c.input), ops::channels_innermost(at::randn(c.weight))};
    const Tensors expected = run(under_autocast(c.operation(), 1), inputs, at::kFloat);
    const ops::KeepPackedWeights scope;
    for (int pass = 0; pass < 2; ++pass)
      CHECK(
          std::ranges::equal(run(under_autocast(c.operation(), 1), inputs, at::kFloat), expected, &at::Tensor::equal));
  }
}

TEST_CASE("bf16 convolutions and linear layers err at most twice as much as autocast") {
  at::manual_seed(6);
  for (const ConvolutionCase& c :
       {ConvolutionCase{{2, 3, 33, 29}, {64, 3, 7, 7}, {{2, 2}, {3, 3}, {1, 1}}},
        ConvolutionCase{{3, 64, 14, 14}, {48, 64, 3, 3}, {{1, 1}, {1, 1}, {1, 1}}},
        ConvolutionCase{{3, 100, 9, 8}, {37, 100, 1, 1}, {{1, 1}, {0, 0}, {1, 1}}},
        ConvolutionCase{{2, 8, 6, 7, 9}, {24, 8, 3, 3, 3}, {{1, 1, 1}, {1, 1, 1}, {1, 1, 1}}}}) {
    INFO(c.text());
    check_against_autocast(c.operation(), {at::randn(c.input), at::randn(c.weight)}, 1);
  }
  check_against_autocast([](const Tensors& in) { return Tensors{ops::dense({{in[0]}, {in[1]}, in[2], 0})}; },
                         {at::randn({3, 200, 70}), at::randn({90, 70}), at::randn({3, 90})}, 1);
  check_against_autocast([](const Tensors& in) { return Tensors{ops::sequence_convolution(in[0], in[1], 2)}; },
                         {at::randn({30, 19, 32}), at::randn({64, 32, 3})}, 0);
}

TEST_CASE("Winograd convolution in int16 errs at most twice as much as autocast") {
  const ops::ConvolutionGeometry flat{{1, 1}, {1, 1}, {1, 1}};
  const ops::ConvolutionGeometry deep{{1, 1, 1}, {1, 1, 1}, {1, 1, 1}};
  at::manual_seed(10);
  for (const ConvolutionCase& c :
       std::vector<ConvolutionCase>{{{3, 64, 23, 18}, {48, 64, 3, 3}, flat},
                                    {{9, 16, 30, 29}, {16, 16, 3, 3}, flat},    // Several groups of tiles.
                                    {{5, 37, 13, 15}, {83, 37, 3, 3}, flat},    // Padded channels.
                                    {{4, 512, 14, 14}, {32, 512, 3, 3}, flat},  // Long sums round most coarsely.
                                    {{3, 32, 23, 22}, {32, 32, 3, 3}, {{1, 1}, {0, 0}, {1, 1}}},
                                    {{2, 32, 7, 10, 9}, {48, 32, 3, 3, 3}, deep},
                                    {{1, 24, 8, 30, 21}, {20, 24, 3, 3, 3}, deep},
                                    {{2, 16, 5, 12, 13}, {32, 16, 1, 3, 3}, {{1, 1, 1}, {0, 1, 1}, {1, 1, 1}}}}) {
    INFO(c.text());
    REQUIRE(c.takes_winograd());
    // As after a ReLU, the input has a mean. Its channels and its images differ in size by orders of magnitude.
    std::vector<int64_t> of_images(c.input.size(), 1);
    std::copy_n(c.input.begin(), 2, of_images.begin());
    check_against_autocast(c.operation(),
                           {at::randn(c.input).relu() * at::randn(of_images).mul(2).exp(), at::randn(c.weight)},
                           /*activations=*/c.input[0] % 2);
  }
}

TEST_CASE("Winograd convolution in int16 neither overflows nor mixes images") {
  const ConvolutionCase c{{8, 256, 12, 12}, {16, 256, 3, 3}, {{1, 1}, {1, 1}, {1, 1}}};
  REQUIRE(c.takes_winograd());
  // Equal values make both operands of each sum parallel, so the sums reach their bound.
  const at::Tensor input = at::ones(c.input);
  const at::Tensor weight = at::ones(c.weight);
  input[1] *= 0x1p40;
  input[2] *= 0x1p-40;
  input[3].zero_();
  input[4][5][6][7] = NAN;
  input[5][5][6][7] = INFINITY;
  const at::Tensor expected = ops::convolution_reference(input, weight, c.geometry);
  in_every_way([&] {
    const at::Tensor found = under_autocast(c.operation(), 1)({input, weight})[0].to(at::kFloat);
    for (const int64_t image : {0, 1, 2, 3, 6, 7}) CHECK(at::allclose(found[image], expected[image], 1e-2, 0));
    for (const int64_t image : {4, 5}) CHECK_FALSE(found[image][0][6][7].isfinite().item<bool>());
  });
}

// The tensors are large, because the gradients err most where rounding flips a ReLU, which happens at few values.
TEST_CASE("bf16 norms and pooling err at most twice as much as autocast") {
  at::manual_seed(7);
  for (const auto& shape : std::vector<std::vector<int64_t>>{{4, 16, 28, 28}, {5, 37, 29, 25}, {9, 300, 7, 7}}) {
    INFO(c10::str(at::IntArrayRef(shape)));
    const Tensors inputs{at::randn(shape) * 2 + 1, at::randn(shape), at::randn({shape[1]}), at::randn({shape[1]})};
    check_against_autocast(
        [](const Tensors& in) {
          const ops::BatchNormResult result =
              ops::batch_norm_training({in[0], in[2], in[3], in[1], ops::Activation::relu});
          return Tensors{result.output, result.statistics};
        },
        inputs, 2);
    check_against_autocast(
        [](const Tensors& in) {
          return Tensors{ops::instance_norm({in[0], in[1], in[2], {}, ops::Activation::leaky_relu})};
        },
        {inputs[0], inputs[2], inputs[3]}, 1);
    check_against_autocast([](const Tensors& in) { return Tensors{ops::max_pool(in[0], {3, 2, 1})}; }, {inputs[0]}, 1);
    check_against_autocast([](const Tensors& in) { return Tensors{ops::average_pool(in[0], {3, 1, 1})}; }, {inputs[0]},
                           1);
  }
  for (const auto& shape : std::vector<std::vector<int64_t>>{{201, 64}, {70, 5, 48}}) {
    check_against_autocast([](const Tensors& in) { return Tensors{ops::row_norm({in[0], in[1], in[2], in[3], true})}; },
                           {at::randn(shape), at::randn({shape.back()}), at::randn({shape.back()}), at::randn(shape)},
                           1);
  }
}

TEST_CASE("the bf16 point kernels err at most twice as much as autocast") {
  at::manual_seed(8);
  for (const int64_t channels : {3, 64}) {
    check_against_autocast(
        [](const Tensors& in) { return Tensors{ops::narrow_mlp({in[0], in[1], in[2], in[3], in[4]})}; },
        {at::randn({1003, channels}), at::randn({80, channels}), at::randn({80}), at::randn({48, 80}), at::randn({48})},
        channels == 3 ? 0 : 1);
  }
  check_against_autocast([](const Tensors& in) { return Tensors{ops::softmax_pool(in[0], in[1])}; },
                         {at::randn({2, 37, 9, 21}), at::randn({2, 37, 9, 21})}, 2);
  const at::Tensor indices = at::randint(29, {2, 37, 9}, at::kLong);
  check_against_autocast(
      [&](const Tensors& in) { return Tensors{ops::group({in[0], indices, in[1], in[2], /*may_be_bf16=*/true})}; },
      {at::randn({2, 29, 21}), at::randn({2, 37, 21}), at::randn({2, 37, 9, 21})}, 3);

  // The tuned form folds the batch norm into the first layer.
  nn::NormalisedMlp mlp(32, 64, 32);
  check_against_autocast(
      [&](const Tensors& in) {
        mlp.to(in[0].scalar_type() == at::kDouble ? at::kDouble : at::kFloat);
        return Tensors{mlp.forward(in[0])};
      },
      {at::randn({2, 500, 32}) + 1}, 1);
}

TEST_CASE("the bf16 ragged kernels err at most twice as much as autocast") {
  at::manual_seed(9);
  const ops::EdgeSets edges({{}, at::randint(301, {900, 2}, at::kLong), at::randint(301, {40, 2}, at::kLong)}, 301,
                            301);
  check_against_autocast([&](const Tensors& in) { return Tensors{ops::edge_products(in[0], in[1], edges)}; },
                         {at::randn({301, 48}), at::randn({3, 32, 48})}, 0);

  const at::Tensor lengths = at::randint(1, 20, {60}, at::kLong);
  const at::Tensor segments = ops::segment_table(lengths);
  const at::Tensor owners = at::repeat_interleave(lengths);
  check_against_autocast([&](const Tensors& in) { return Tensors{ops::segment_attention(in[0], segments, 2)}; },
                         {at::randn({owners.numel(), 96})}, 1);
  check_against_autocast([&](const Tensors& in) { return Tensors{ops::segment_max(in[0], segments)}; },
                         {at::randn({owners.numel(), 32})}, 1);
  const at::Tensor rows = at::randn({owners.numel(), 10});
  check_against_autocast(
      [&](const Tensors& in) {
        ops::RowProgram program(10);
        const auto first =
            program.norm(program.linear(ops::RowProgram::kInput, in[0], {}), in[1], in[2], /*relu=*/true);
        const auto mixed = program.linear(first, in[3], in[4], program.linear(program.maximum(first), in[5], {}));
        program.add_rectified(first, program.attention(program.linear(mixed, in[6], {}), 2));
        return Tensors{program.run({rows.to(in[0].scalar_type()), segments, owners})};
      },
      {at::randn({32, 10}), at::randn({32}), at::randn({32}), at::randn({48, 32}) / 6, at::randn({48}),
       at::randn({48, 32}) / 6, at::randn({96, 48}) / 7},
      0);
}

TEST_CASE("the switch selects the reference in bf16 too") {
  const at::Tensor input = at::randn({2, 4, 5, 5}).requires_grad_();
  const Autocast autocast(Precision::named("bf16", at::kCPU));
  const auto nodes = [&] {
    return ops::convolution(input, at::randn({4, 4, 1, 1}), {{1, 1}, {0, 0}, {1, 1}}).grad_fn()->name() +
           ops::linear(input.flatten(1), at::randn({4, 100})).grad_fn()->name();
  };
  CHECK(nodes().find("TunedConvolution") != std::string::npos);
  CHECK(nodes().find("Bf16Dense") != std::string::npos);
  ops::enable_tuned_kernels(false);
  CHECK(nodes() == "ConvolutionBackward0MmBackward0");
  ops::enable_tuned_kernels(true);
}

}  // namespace
}  // namespace lockstep::test
