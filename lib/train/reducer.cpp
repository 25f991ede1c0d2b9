#include "lib/train/reducer.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/utils/lambda_post_hook.h>
#include <torch/csrc/autograd/variable.h>

namespace lockstep {

Reducer::Reducer(const FlatParameters& parameters, Communicator& comm, int64_t bucket_bytes, int64_t extra)
    : comm_(comm) {
  const at::Tensor buffer = at::zeros({parameters.size() + extra}, parameters.values().options());
  gradients_ = buffer.narrow(0, 0, parameters.size());
  extra_ = buffer.narrow(0, parameters.size(), extra);

  // Cut from the end, beginning small: the last bucket is the one that no computing hides.
  const auto& entries = parameters.entries();
  int64_t end = buffer.numel();
  size_t end_slot = entries.size();
  for (size_t first = entries.size(); first-- > 0;) {
    const int64_t start = entries[first].offset;
    const int64_t wanted_bytes = buckets_.empty() ? bucket_bytes / 8 : bucket_bytes;
    if (first > 0 && (end - start) * buffer.element_size() < wanted_bytes) continue;
    buckets_.insert(buckets_.begin(), {buffer.narrow(0, start, end - start), end_slot - first});
    end = start;
    end_slot = first;
  }

  for (size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
    for (size_t i = 0; i < buckets_[bucket].slots; ++i) {
      const FlatParameters::Entry& entry = entries[slots_.size()];
      slots_.push_back({entry.parameter, FlatParameters::view(gradients_, entry), bucket});
    }
  }
  for (Slot& slot : slots_) {
    using torch::autograd::variable_list;
    slot.accumulator = torch::autograd::impl::grad_accumulator(slot.parameter);
    slot.hook = slot.accumulator->add_post_hook(std::make_unique<torch::autograd::utils::LambdaPostHook>(
        [this, &slot](const variable_list& outputs, const variable_list& /*inputs*/) {
          take_gradient(slot);
          return outputs;
        }));
  }
}

Reducer::~Reducer() {
  for (const Slot& slot : slots_) slot.accumulator->del_post_hook(slot.hook);
}

void Reducer::begin(int64_t step) {
  step_ = step;
  extra_.zero_();
  for (Slot& slot : slots_) slot.written = false;
  for (Bucket& bucket : buckets_) bucket.awaited = bucket.slots;
}

void Reducer::backward(const at::Tensor& loss, Turn turn) {
  turn_ = turn;
  if (loss.requires_grad()) loss.backward();
}

// The first gradient is copied rather than added, which saves clearing the buffer and reading it back.
void Reducer::take_gradient(Slot& slot) {
  if (at::Tensor& fresh = slot.parameter.mutable_grad(); fresh.defined()) {
    slot.written ? slot.gradient.add_(fresh) : slot.gradient.copy_(fresh);
    slot.written = true;
    fresh.reset();
  }
  if (turn_ != Turn::last || !slot.written) return;
  --buckets_[slot.bucket].awaited;
  while (launched_.size() + 1 < buckets_.size() && buckets_[launched_.size()].awaited == 0) launch_next();
}

void Reducer::launch_next() {
  launched_.push_back(comm_.all_reduce(buckets_[launched_.size()].values, {"summing gradients", step_}));
}

void Reducer::finish() {
  for (const Slot& slot : slots_) {
    if (!slot.written) slot.gradient.zero_();
  }
  while (launched_.size() < buckets_.size()) launch_next();
  for (const Pending& pending : launched_) pending.wait();
  launched_.clear();
}

}  // namespace lockstep
