// The kernels and the memory traffic of one bottleneck block from ResNet-50's first stage, in bf16.

#include <ATen/ATen.h>
#include <doctest/doctest.h>

#include "lib/comm/staged_communicator.h"
#include "lib/core/process.h"
#include "lib/device/precision.h"
#include "lib/nn/blocks.h"
#include "lib/ops/tuning.h"
#include "lib/train/step/lowered_copy.h"
#include "lib/train/step/replica.h"
#include "test/gpu/kernels/runs.h"
#include "test/simulated_gpu/work.h"

namespace lockstep::test {
namespace {

/// The forward pass, the backward pass, and the collection of gradients and running statistics, for `blocks` blocks
/// that follow a norm.
simulation::Work count_work(int64_t batch, int blocks) {
  const at::Device device = first_gpu().id();
  nn::Module model;
  const auto norm = nn::attach<nn::BatchNorm>(model, "norm", 256);
  const std::vector<nn::ConvolutionOptions> chain{{256, 64, 1}, {64, 64, 3}, {64, 256, 1}};
  std::vector<std::shared_ptr<nn::ResidualBlock>> stage(blocks);
  for (int i = 0; i < blocks; ++i)
    stage[i] = nn::attach<nn::ResidualBlock>(model, std::to_string(i), chain, /*stride=*/1);
  prepare_model(model, device, at::kFloat);
  const auto comm = make_lone_communicator();
  Replica replica(model, {}, {.bucket_bytes = 25 << 20}, *comm);
  LoweredCopy copy(replica.parameters(), at::kBFloat16);
  copy.refresh();
  const at::Tensor input =
      ops::empty_channels_innermost({batch, 256, 56, 56}, at::dtype(at::kBFloat16).device(device)).fill_(1);

  simulation::work() = {};
  const auto in_16_bits = copy.use();
  replica.begin_step({});
  at::Tensor features;
  {
    const Autocast autocast(Precision::named("bf16", device.type()));
    features = norm->forward(input, nn::Activation::relu, input);
    for (const auto& block : stage) features = block->forward(features);
  }
  replica.buffers().record_changes({});
  replica.reducer().backward(features.sum(), Turn::last);
  replica.reducer().finish();
  return simulation::work();
}

int64_t count_kernels(const simulation::Work& work) {
  int64_t count = 0;
  for (const auto& [name, launches] : work.kernels) count += launches;
  return count;
}

}  // namespace

// Traffic that does not grow with the batch is scaled too, so a small batch gives an upper bound for 256.
TEST_CASE("a bottleneck block takes at most 25 kernels and 10.2 GB at batch 256") {
  const int64_t batch = std::stoi(environment_variable("LOCKSTEP_COUNTED_BATCH").value_or("8"));
  count_work(1, 1);  // The kernels' trials must not count.
  const simulation::Work without = count_work(batch, 0);
  const simulation::Work with = count_work(batch, 1);
  const int64_t kernels = count_kernels(with) - count_kernels(without);
  const double gigabytes = 1e-9 * static_cast<double>(with.bytes - without.bytes) * 256 / static_cast<double>(batch);
  MESSAGE(kernels, " kernels, ", gigabytes, " GB");
  CHECK(kernels <= 25);
  CHECK(gigabytes <= 10.2);
  // Nine convolutions and twelve passes of norms cannot take less.
  CHECK(kernels >= 21);
  CHECK(gigabytes >= 9.8);
  CHECK(count_work(1, 2).kernels["aten::copy_"] == count_work(1, 1).kernels["aten::copy_"]);
}

}  // namespace lockstep::test
