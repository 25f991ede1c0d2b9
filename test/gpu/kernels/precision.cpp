// What layers do with 16-bit weights and with TensorFloat-32 on a GPU.

#include <ATen/ATen.h>
#include <doctest/doctest.h>

#include "lib/comm/staged_communicator.h"
#include "lib/device/precision.h"
#include "lib/nn/blocks.h"
#include "lib/nn/rows.h"
#include "lib/ops/dense.h"
#include "lib/ops/row_program.h"
#include "lib/train/step/lowered_copy.h"
#include "lib/train/step/reducer.h"
#include "test/gpu/kernels/runs.h"

namespace lockstep::test {

TEST_CASE("TF32 does not round coordinates, even in a layer with a bias") {
  const at::Device device = first_gpu().id();
  nn::RowLinear layer(16, 32, /*has_bias=*/true);
  const at::Tensor metres = 100 + at::rand({256, 16});
  const at::Tensor exact = at::linear(metres.to(at::kDouble), layer.weight.to(at::kDouble), layer.bias.to(at::kDouble));
  prepare_model(layer, device, at::kFloat);
  ops::RowProgram program(16);
  program.linear(ops::RowProgram::kInput, layer.weight, layer.bias);
  const auto error_of = [&](const at::Tensor& found) { return (found.cpu() - exact).abs().max().item<double>(); };
  at::globalContext().setAllowTF32CuBLAS(true);
  CHECK(error_of(layer.forward_exactly(metres.to(device))) < 2e-4);
  CHECK(error_of(program.run({metres.to(device)})) < 2e-4);
  if (first_gpu().card().has_bf16) CHECK(error_of(layer.forward(metres.to(device))) > 2e-3);
  at::globalContext().setAllowTF32CuBLAS(false);
}

TEST_CASE("16-bit copies give autocast's gradients, however a weight is used") {
  const at::Device device = first_gpu().id();
  nn::Module model;
  const auto layer = nn::attach<nn::RowLinear>(model, "layer", 8, 8, /*has_bias=*/true);
  const auto convolution = nn::attach<nn::Convolution>(model, "conv", nn::ConvolutionOptions{8, 8, 3});
  prepare_model(model, device, at::kFloat);
  const FlatParameters parameters(model);
  const auto comm = make_lone_communicator();
  Reducer reducer(parameters, *comm, /*bucket_bytes=*/64, /*extra=*/0);
  LoweredCopy copy(parameters, at::kHalf);
  const at::Tensor input = at::randn({2, 8, 5, 5}).to(device);
  const auto gradients = [&](bool uses_copy) {
    copy.refresh();
    const auto in_16_bits = uses_copy ? copy.use() : nullptr;
    reducer.begin(0);
    at::Tensor rows;
    {
      const Autocast autocast(Precision::named("fp16", device.type()));
      CHECK((ops::lowered(layer->weight.t()).scalar_type() == at::kHalf) == uses_copy);
      rows = layer->forward(layer->forward(convolution->forward(input).movedim(1, -1).flatten(0, 2)));
      rows = ops::linear(rows, layer->weight.t()) + layer->forward_part(rows.narrow(1, 0, 3), 2) +
             layer->forward_exactly(rows);
    }
    reducer.backward(rows.square().sum(), Turn::last);
    reducer.finish();
    return reducer.gradients().cpu();
  };
  for (int write = 0; write < 2; ++write) {
    const at::Tensor expected = gradients(/*uses_copy=*/false);
    CHECK((gradients(/*uses_copy=*/true) - expected).abs().max().item<double>() <
          2e-3 * expected.abs().max().item<double>());
    layer->weight.detach().mul_(-1);
  }
}

}  // namespace lockstep::test
