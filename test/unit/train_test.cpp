#include <ATen/ATen.h>

#include <torch/autograd.h>

#include "lib/nn/layers.h"
#include "lib/train/step/reducer.h"
#include "test/unit/support.h"

namespace lockstep::test {
namespace {

/// Stands for two equal ranks. It reads a tensor when the collective is issued but writes it only in wait(), so
/// a bucket that is sent early or used without waiting comes out wrong.
class LateCommunicator : public Communicator {
 public:
  int rank() const override { return 0; }
  int size() const override { return 2; }
  std::string name() const override { return "late"; }
  Pending all_reduce(const at::Tensor& values, Label /*label*/) override {
    sizes.push_back(values.numel());
    return Pending([values, sum = 2 * values] { values.copy_(sum); });
  }
  Pending broadcast(const at::Tensor& /*values*/, Label /*label*/) override { fail("not expected"); }
  Pending all_gather(const at::Tensor& /*mine*/, const at::Tensor& /*all*/, Label /*label*/) override {
    fail("not expected");
  }

  std::vector<int64_t> sizes;
};

struct Chain : nn::Module {
  Chain() {
    for (int i = 0; i < 6; ++i)
      layers.push_back(register_module(std::to_string(i), std::make_shared<nn::Linear>(16, 16)));
  }
  at::Tensor loss(at::Tensor values, size_t skipped = 99) const {
    for (size_t i = 0; i < layers.size(); ++i) values = i == skipped ? values : layers[i]->forward(values).tanh();
    return values.sum();
  }
  std::vector<std::shared_ptr<nn::Linear>> layers;
};

TEST_CASE("the reducer sends buckets during the last backward pass, and sums right") {
  Chain model;
  const FlatParameters parameters(model);
  LateCommunicator comm;
  Reducer reducer(parameters, comm, /*bucket_bytes=*/1024, /*extra=*/2);
  const at::Tensor inputs = at::randn({2, 5, 16});
  const auto expected = torch::autograd::grad({model.loss(inputs)}, model.parameters());

  for (int step = 0; step < 2; ++step) {
    comm.sizes.clear();
    reducer.begin(step);
    reducer.backward(model.loss(inputs[0]), Turn::more_follow);
    CHECK(comm.sizes.empty());
    reducer.backward(model.loss(inputs[1]), Turn::last);
    CHECK(comm.sizes.size() >= 5);
    reducer.extra().add_(3);
    reducer.finish();
    CHECK(reducer.extra().eq(6).all().item<bool>());
    for (size_t i = 0; i < expected.size(); ++i) {
      const at::Tensor found = FlatParameters::view(reducer.gradients(), parameters.entries()[expected.size() - 1 - i]);
      CHECK(at::allclose(found, 2 * expected[i], 1e-4, 1e-5));
    }
  }

  // The same collectives with a layer left out, and with no samples at all.
  const std::vector<int64_t> usual = std::exchange(comm.sizes, {});
  reducer.begin(2);
  reducer.backward(model.loss(inputs, /*skipped=*/5), Turn::last);
  reducer.finish();
  CHECK(std::exchange(comm.sizes, {}) == usual);
  CHECK(!FlatParameters::view(reducer.gradients(), parameters.entries().front()).any().item<bool>());
  reducer.begin(3);
  reducer.finish();
  CHECK(comm.sizes == usual);
  CHECK(!reducer.gradients().any().item<bool>());
}

}  // namespace
}  // namespace lockstep::test
