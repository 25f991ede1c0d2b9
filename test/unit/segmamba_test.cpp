// The selective scan and SegMamba, against the values that were measured with its authors' classes.

#include "lib/families/volume/models/segmamba.h"

#include "lib/families/volume/models/mamba.h"
#include "test/unit/tensor_support.h"

namespace lockstep::test {
namespace {

using ops::TokenOrder;

void check_values(const Tensors& found, const std::vector<double>& expected, double tolerance) {
  REQUIRE(found.size() == expected.size());
  for (size_t i = 0; i < found.size(); ++i) {
    INFO("value ", i, " is ", found[i].item<double>());
    CHECK(std::abs(found[i].item<double>() / expected[i] - 1) <= tolerance);
  }
}

/// Runs `check` with the reference in float64, and with the tuned float32 kernels on several thread counts.
void in_both_precisions(const std::function<void(at::ScalarType type, double tolerance)>& check) {
  check(at::kDouble, 1e-8);
  for (const int threads : {2, 3, 7}) {
    at::set_num_threads(threads);
    check(at::kFloat, 2e-5);
  }
  at::set_num_threads(1);
  for_each_instruction_set([&] { check(at::kFloat, 2e-5); });
}

void fill_like_the_authors(nn::Module& model, at::ScalarType type) {
  fill_with_pattern(model);
  for (const auto& named : model.named_parameters()) {
    const std::string& key = named.key();
    const at::Tensor values = pattern(named.value().sizes(), std::reduce(key.begin(), key.end(), int64_t{0}));
    const at::Tensor parameter = named.value().detach();
    if (key.ends_with("_log")) parameter.copy_(at::arange(1, 17, at::kDouble).log() + 0.1 * values);
    if (key.find("dt_proj") != std::string::npos && key.ends_with("bias")) parameter.copy_(2 * values - 3);
    if (key.find("mamba.D") != std::string::npos) parameter.copy_(1 + 0.1 * values);
  }
  prepare_model(model, at::kCPU, type);
}

/// The norm of the gradients of all parameters whose key contains `part`.
at::Tensor gradient_norm(const nn::Module& model, const std::string& part) {
  at::Tensor squares = at::zeros({}, at::kDouble);
  for (const auto& named : model.named_parameters()) {
    if (named.key().find(part) != std::string::npos && named.value().grad().defined())
      squares += named.value().grad().to(at::kDouble).square().sum();
  }
  return squares.sqrt();
}

TEST_CASE("the scan has its check values") {
  in_both_precisions([](at::ScalarType type, double tolerance) {
    Tensors in{pattern({2, 300, 6}, 1), at::softplus(2 * pattern({2, 300, 6}, 2) - 3),
               -(at::arange(1, 17) + 0.9 * pattern({6, 16}, 5)), pattern({2, 300, 16}, 3), pattern({2, 300, 16}, 4)};
    for (at::Tensor& input : in) input = input.to(type).requires_grad_();
    const at::Tensor output = ops::selective_scan({in[0], in[1], at::cat({in[3], in[4]}, 2), in[2]});
    const at::Tensor probe = (output * pattern({2, 300, 6}, 6)).sum();
    Tensors found{output.norm(), probe};
    for (const at::Tensor& gradient : torch::autograd::grad({probe}, in)) found.push_back(gradient.norm());
    check_values(found, {10.9539805, -24.5938083, 12.6468310, 67.1747941, 12.0186893, 8.67467169, 8.82646368},
                 tolerance);
  });
}

TEST_CASE("a Mamba layer has its check values") {
  in_both_precisions([](at::ScalarType type, double tolerance) {
    volume::MambaLayer layer(24, 8);
    fill_like_the_authors(layer, type);
    const at::Tensor input = (2 * pattern({2, 24, 4, 5, 6}, 1)).to(type).requires_grad_();
    const at::Tensor change = layer.forward(input) - input;
    const at::Tensor probe = (change * pattern(change.sizes(), 2)).sum();
    probe.backward();
    check_values({change.norm(), probe, input.grad().norm(), gradient_norm(layer, ""), gradient_norm(layer, "A_log"),
                  gradient_norm(layer, "A_b_log"), gradient_norm(layer, "A_s_log")},
                 {4.09440470, -0.706607534, 2.95887110, 43.4357602, 0.00396783074, 0.00633386479, 0.00433001930},
                 tolerance);
  });
}

/// Returns the loss, the sum of the logits and their norm.
Tensors run_whole(volume::Network& network, const std::vector<int64_t>& shape, int64_t classes) {
  fill_like_the_authors(network, at::kDouble);
  const at::Tensor logits = network.forward(2 * pattern(shape, 1), 1)[0].flatten(1).t();
  return {at::cross_entropy_loss(logits, at::arange(logits.size(0)).div(37, "floor").remainder(classes)), logits.sum(),
          logits.norm()};
}

TEST_CASE("a tiny SegMamba has its check values") {
  const auto network = volume::make_segmamba({.channels = 2, .outputs = 3, .width = 8});
  CHECK(count_parameters(*network) == 1'943'947);
  Tensors found = run_whole(*network, {2, 2, 16, 32, 64}, 3);
  found[0].backward();
  for (const char* part : {"", "vit.stages", "_log"}) found.push_back(gradient_norm(*network, part));
  check_values(found, {1.17569089, 1401.09342, 252.862986, 0.360206714, 0.00127170929, 4.30212338e-7}, 1e-8);
}

TEST_CASE("SegMamba for BraTS has its size and its check values") {
  const at::NoGradGuard no_gradients;
  const auto network = volume::make_segmamba({});
  CHECK(count_parameters(*network) == 67'416'196);
  CHECK(model_state(*network).size() == 291);
  check_values(run_whole(*network, {1, 4, 32, 32, 32}, 4), {1.51860145, 4115.38221, 228.508993}, 1e-8);
}

TEST_CASE("the causal convolution and the scan equal their references in every order") {
  at::manual_seed(5);
  for (const std::vector<int64_t>& sizes : {std::vector<int64_t>{1, 5, 1}, {3, 65, 21}, {1, 330, 64}, {2, 130, 48}}) {
    const int64_t channels = sizes[2];
    for (const TokenOrder order : {TokenOrder{}, TokenOrder{.is_reversed = true}, TokenOrder{.runs = 5}}) {
      const auto convolving = [=](auto convolve) {
        return [=](const Tensors& in) { return Tensors{convolve(in[0], in[1], in[2], order)}; };
      };
      check_parity(convolving(ops::causal_convolution), convolving(ops::causal_convolution_reference),
                   {at::randn(sizes), at::randn({channels, 1, 4}), at::randn({channels})}, 1e-5);
      const auto scanning = [=](auto scan) {
        return [=](const Tensors& in) { return Tensors{scan({in[0], in[1], in[2], in[3], in[4], in[5], order})}; };
      };
      check_parity(scanning(ops::selective_scan), scanning(ops::selective_scan_reference),
                   {at::randn(sizes), 3 * at::randn(sizes), at::randn({sizes[0], sizes[1], 32}),
                    -(2 * at::randn({channels, 16})).exp(), at::randn({channels}), at::randn({channels}) - 3},
                   2e-5, /*also_on=*/8);
    }
  }
}

TEST_CASE("a patch is rounded up to the next that SegMamba can take") {
  for (const Extent& fits : {Extent{32, 32, 32}, {96, 96, 96}, {32, 64, 32}, {16, 32, 64}, {128, 128, 128}})
    CHECK(volume::segmamba_patch(fits) == fits);
  CHECK(volume::segmamba_patch({40, 56, 40}) == Extent{48, 64, 64});
  CHECK(volume::segmamba_patch({1, 1, 1}) == Extent{32, 32, 32});
}

}  // namespace
}  // namespace lockstep::test
