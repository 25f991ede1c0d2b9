#include <ATen/ATen.h>
#include <torch/autograd.h>

#include "lib/families/segmentation/loss.h"
#include "test/unit/tensor_support.h"

namespace lockstep::test {
namespace {

using namespace segmentation;

TEST_CASE("ISDNet has the size and the check values of the official network") {
  CHECK(count_parameters(*make_isdnet({.classes = 15, .stem = "7x7"}, 3)) == 17'764'434);
  const auto model = make_isdnet({.classes = 15, .dropout = 0}, 3);
  CHECK(count_parameters(*model) == 17'783'666);
  CHECK(model->parameters().size() == 236);

  fill_with_pattern(*model);
  const at::Tensor labels = at::arange(2 * 128 * 128).div(37, "floor").remainder(16).view({2, 128, 128});
  const at::Tensor masks = labels.masked_fill(labels == 15, 255).to(at::kByte);
  const Settings settings;
  const Terms terms =
      normalise_losses(sum_losses(model->all_heads(2 * pattern({2, 3, 128, 128}, 1), {}), masks, settings, at::kDouble),
                       {{"samples", at::full({}, 2, at::kDouble)}, {"pixels", labels.lt(15).sum().to(at::kDouble)}});

  const std::array expected{2.78843927, 2.76867299, 2.77302501, 2.77545302, 2.76190621, 0.1472079, 0.773915626};
  const auto close_to = [](double value) { return doctest::Approx(value).epsilon(1e-8).scale(0.5); };
  at::Tensor total = at::zeros({}, at::kDouble);
  for (size_t i = 0; const LossLayout::Term& term : make_loss_layout(settings).terms) {
    CHECK(terms.at(term.name).item<double>() == close_to(expected.at(i++)));
    total = total + term.weight * terms.at(term.name);
  }
  CHECK(total.item<double>() == close_to(8.1411857));
  CHECK(at::stack(at::_foreach_norm(torch::autograd::grad({total}, model->parameters()))).norm().item<double>() ==
        close_to(66.2304833));
}

}  // namespace
}  // namespace lockstep::test
