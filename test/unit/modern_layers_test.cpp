// The kernels that exported models need beyond those of the built-in ones.

#include "lib/device/precision.h"
#include "lib/nn/keyed_random.h"
#include "lib/ops/channel_affine.h"
#include "lib/ops/channel_shuffle.h"
#include "lib/ops/dot_product_attention.h"
#include "lib/ops/join_blocks.h"
#include "lib/ops/tuning.h"
#include "test/unit/tensor_support.h"

namespace lockstep::test {
namespace {

using ops::Activation;
using Sizes = std::vector<int64_t>;

constexpr std::array kActivations{Activation::none, Activation::relu,      Activation::relu6,     Activation::silu,
                                  Activation::gelu, Activation::gelu_tanh, Activation::hard_swish};

/// Under autocast, the results must agree with float64 as closely as bfloat16 allows.
void check_bf16(const Operation& tuned, const Operation& reference, const Tensors& inputs) {
  const Tensors expected = run(reference, inputs, at::kDouble);
  const auto lowered = [&](Tensors given) {
    const Autocast autocast(Precision::named("bf16", at::kCPU));
    given[0] = given[0].to(at::kBFloat16);
    return Tensors{tuned(given)[0].to(at::kFloat)};
  };
  const Tensors found = run(lowered, inputs, at::kFloat);
  for (size_t i = 0; i < expected.size(); ++i) {
    INFO("result ", i, " in bf16");
    CHECK((found[i] - expected[i]).norm().item<double>() <= 0.03 * expected[i].norm().item<double>());
  }
}

struct Layer {
  Sizes input;
  Sizes weight;
  ops::ConvolutionGeometry geometry;
};

TEST_CASE("depthwise, grouped and dilated convolutions agree with LibTorch's") {
  const std::vector<Layer> layers{{{2, 40, 15, 17}, {40, 1, 3, 3}, {{1, 1}, {1, 1}, {1, 1}, 40}},
                                  {{2, 19, 15, 30}, {19, 1, 5, 5}, {{2, 2}, {2, 2}, {1, 1}, 19}},
                                  {{1, 32, 2, 1}, {32, 1, 7, 7}, {{1, 1}, {3, 3}, {1, 1}, 32}},
                                  {{2, 8, 12, 11}, {8, 1, 3, 2}, {{3, 2}, {0, 4}, {2, 3}, 8}},
                                  {{2, 8, 9, 9}, {8, 1, 1, 1}, {{2, 2}, {0, 0}, {1, 1}, 8}},
                                  {{2, 20, 5, 6, 7}, {20, 1, 3, 3, 3}, {{2, 1, 2}, {1, 1, 1}, {1, 1, 1}, 20}},
                                  {{3, 6, 29}, {6, 1, 4}, {{1}, {3}, {1}, 6}},
                                  {{2, 6, 13, 13}, {6, 1, 3, 3}, {{3, 3}, {1, 1}, {1, 1}, 6}},
                                  {{2, 6, 9, 9}, {18, 1, 3, 3}, {{1, 1}, {1, 1}, {1, 1}, 6}},
                                  {{4, 40, 16, 16}, {40, 8, 3, 3}, {{1, 1}, {1, 1}, {1, 1}, 5}},
                                  {{2, 32, 9, 9}, {32, 4, 3, 3}, {{2, 2}, {1, 1}, {1, 1}, 8}},
                                  {{2, 48, 7, 7}, {60, 24, 1, 1}, {{1, 1}, {0, 0}, {1, 1}, 2}},
                                  {{2, 32, 23, 24}, {48, 32, 3, 3}, {{1, 1}, {2, 2}, {2, 2}}},
                                  {{2, 32, 11, 7}, {32, 32, 3, 3}, {{1, 1}, {8, 8}, {8, 8}}},
                                  {{2, 32, 11, 12}, {32, 32, 3, 3}, {{1, 1}, {5, 5}, {5, 5}}}};
  for (const Layer& layer : layers) {
    INFO(c10::str(at::IntArrayRef(layer.input), " by ", at::IntArrayRef(layer.weight)));
    const auto with = [&](auto convolve) -> Operation {
      return [&, convolve](const Tensors& in) { return Tensors{convolve(in[0], in[1], layer.geometry)}; };
    };
    const Tensors inputs{pattern(layer.input, 1), pattern(layer.weight, 2)};
    check_parity(with(ops::convolution), with(ops::convolution_reference), inputs, 3e-5);
    check_bf16(with(ops::convolution), with(ops::convolution_reference), inputs);
  }
}

TEST_CASE("transposed convolutions agree with LibTorch's") {
  const std::vector<Layer> layers{{{2, 32, 7, 9}, {32, 16, 2, 2}, {{2, 2}, {0, 0}, {1, 1}}},
                                  {{2, 12, 7, 9}, {12, 5, 3, 3}, {{2, 2}, {1, 1}, {1, 1}}},
                                  {{2, 8, 5, 5}, {8, 1, 4, 4}, {{2, 2}, {1, 1}, {1, 1}, 8}},
                                  {{2, 16, 3, 4, 5}, {16, 8, 2, 2, 2}, {{2, 2, 2}, {0, 0, 0}, {1, 1, 1}}}};
  for (const Layer& layer : layers) {
    const Sizes extra(layer.geometry.stride.size(), layer.weight.back() % 2);
    const auto with = [&](auto convolve) -> Operation {
      return [&, convolve](const Tensors& in) { return Tensors{convolve(in[0], in[1], layer.geometry, extra)}; };
    };
    const Tensors inputs{pattern(layer.input, 1), pattern(layer.weight, 2)};
    check_parity(with(ops::transposed_convolution), with(ops::transposed_convolution_reference), inputs, 1e-5);
    check_bf16(with(ops::transposed_convolution), with(ops::transposed_convolution_reference), inputs);
  }
}

TEST_CASE("each activation agrees with LibTorch's after a norm and after a scale") {
  const Sizes sizes{3, 20, 9, 11};
  for (const Activation activation : kActivations) {
    for (const bool has_residual : {false, true}) {
      INFO("activation ", static_cast<int>(activation), ", residual ", has_residual);
      Tensors inputs{3 * pattern(sizes, 1), 4 * pattern({20}, 2), pattern({20}, 3)};
      if (has_residual) inputs.push_back(pattern(sizes, 4));
      const auto residual = [&](const Tensors& in) { return has_residual ? in[3] : at::Tensor(); };
      const auto check = [&](auto tuned, auto reference) {
        const auto with = [&](auto normalise) -> Operation {
          return [&, normalise](const Tensors& in) {
            return Tensors{normalise(ops::BatchNormInputs{in[0], in[1], in[2], residual(in), activation})};
          };
        };
        check_parity(with(tuned), with(reference), inputs, 1e-5);
      };
      check([](const auto& in) { return ops::batch_norm_training(in).output; },
            [](const auto& in) { return ops::batch_norm_training_reference(in).output; });
      check([](const auto& in) { return ops::group_norm(in, 4); },
            [](const auto& in) { return ops::group_norm_reference(in, 4); });

      inputs[1] = 4 * pattern(has_residual ? Sizes{3, 20} : Sizes{20}, 2);
      const auto with = [&](auto apply) -> Operation {
        return
            [&, apply](const Tensors& in) { return Tensors{apply({in[0], in[1], in[2], residual(in), activation})}; };
      };
      check_parity(with(ops::channel_affine), with(ops::channel_affine_reference), inputs, 1e-5);
      if (activation == Activation::silu)
        check_bf16(with(ops::channel_affine), with(ops::channel_affine_reference), inputs);
    }
  }
}

TEST_CASE("activations are right for extreme values, and keep a NaN") {
  const at::Tensor values = at::tensor({-1e30F, -200.0F, -44.5F, -9.0F, -1e-20F, 0.0F, 9.0F, 200.0F, 1e30F, NAN});
  for (const Activation activation : kActivations) {
    for_each_instruction_set([&] {
      const at::Tensor expected = ops::activate_reference(values.to(at::kDouble), activation).to(at::kFloat);
      CHECK(at::allclose(ops::activate(values, activation), expected, 1e-6, 1e-7, /*equal_nan=*/true));
    });
  }
}

TEST_CASE("the mean of each channel agrees with LibTorch's") {
  check_parity([](const Tensors& in) { return Tensors{ops::channel_mean(in[0])}; },
               [](const Tensors& in) { return Tensors{in[0].mean({2, 3})}; }, {pattern({3, 21, 30, 7}, 1)}, 1e-5);
}

TEST_CASE("the channel shuffle agrees with LibTorch's") {
  check_parity([](const Tensors& in) { return Tensors{ops::shuffle_channels(in[0], 3)}; },
               [](const Tensors& in) { return Tensors{at::channel_shuffle(in[0], 3)}; }, {pattern({3, 21, 30, 17}, 1)},
               1e-7);
}

TEST_CASE("joining blocks with a skip connection agrees with its reference") {
  check_parity([](const Tensors& in) { return Tensors{ops::join_blocks(in[0], in[1])}; },
               [](const Tensors& in) { return Tensors{ops::join_blocks_reference(in[0], in[1])}; },
               {pattern({2, 5, 4, 7, 1, 3, 2, 11}, 1), pattern({2, 6, 5, 12, 14}, 2)}, 1e-7);
}

TEST_CASE("norms give the same gradients when they may write over the gradient that they receive") {
  const Tensors inputs{pattern({3, 21, 9, 7}, 1), pattern({21}, 2), pattern({21}, 3), pattern({3, 21, 9, 7}, 4)};
  for (const auto activation : {ops::Activation::none, ops::Activation::relu, ops::Activation::silu}) {
    for (const bool has_residual : {false, true}) {
      // A product's backward pass makes a gradient that nothing else refers to.
      const auto with = [&](auto norm, auto affine) -> Operation {
        return [=](const Tensors& in) {
          const at::Tensor residual = has_residual ? in[3] : at::Tensor();
          const at::Tensor normal =
              norm({.input = in[0], .weight = in[1], .bias = in[2], .residual = residual, .activation = activation})
                  .output;
          return Tensors{affine({normal * in[3], in[1], in[2], residual, activation}) * 2};
        };
      };
      check_parity(with(ops::batch_norm_training, ops::channel_affine),
                   with(ops::batch_norm_training_reference, ops::channel_affine_reference), inputs, 1e-5);
    }
  }
}

TEST_CASE("attention agrees with LibTorch's, also with a learned bias and with rows that are all masked") {
  for (const int64_t length : {5, 301}) {
    const at::Tensor mask =
        at::zeros({length, length + 2}).masked_fill_(pattern({length, length + 2}, 5) > 0.5, -INFINITY);
    mask[1].fill_(-INFINITY);
    const auto with = [&](auto attend) -> Operation {
      return [&, attend](const Tensors& in) {
        return Tensors{attend({in[0].transpose(1, 2), in[1], in[2], in[3] + mask.to(in[3].scalar_type()), 0.7})};
      };
    };
    const Tensors inputs{pattern({2, length, 3, 12}, 1), pattern({2, 3, length + 2, 12}, 2),
                         pattern({2, 3, length + 2, 20}, 3), pattern({3, length, length + 2}, 4)};
    check_parity(with(ops::dot_product_attention), with(ops::dot_product_attention_reference), inputs, 1e-5);
  }
}

TEST_CASE("batched products agree with LibTorch's") {
  for (const int64_t count : {1, 6}) {
    check_parity([](const Tensors& in) { return Tensors{ops::batched_product(in[0], in[1].mT())}; },
                 [](const Tensors& in) { return Tensors{at::matmul(in[0], in[1].mT())}; },
                 {pattern({count, 2, 149, 70}, 1), pattern({count, 2, 133, 70}, 2)}, 1e-5);
  }
}

TEST_CASE("keyed random numbers are the same from the tuned loop and from ATen's operations") {
  const at::Tensor keys = at::tensor({int64_t{-5}, INT64_MAX, int64_t{12}});
  const at::Tensor tuned = nn::keyed_uniform(keys, 3, 9001);
  ops::enable_tuned_kernels(false);
  CHECK(nn::keyed_uniform(keys, 3, 9001).equal(tuned));
  ops::enable_tuned_kernels(true);
}

}  // namespace
}  // namespace lockstep::test
