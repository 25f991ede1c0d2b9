#include "lib/train/step/reducer.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/utils/lambda_post_hook.h>
#include <torch/csrc/autograd/variable.h>

#include "lib/core/pulse.h"
#include "lib/core/timeline.h"
#include "lib/ops/gradient_places.h"
#include "lib/ops/lowered_weights.h"

namespace lockstep {

Reducer::Reducer(const FlatParameters& parameters, Communicator& comm, int64_t bucket_bytes, int64_t extra,
                 SumOrder order) {
  const at::Tensor buffer = at::zeros({parameters.size() + extra}, parameters.values().options());
  gradients_ = buffer.narrow(0, 0, parameters.size());
  summed_extra_ = buffer.narrow(0, parameters.size(), extra);
  extra_ = at::zeros_like(summed_extra_);
  summation_ = make_summation(order, buffer, comm);

  // Buckets are cut from the end. The last one is small, because no computation is left to overlap its all-reduce.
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
  ops::withdraw_gradient_places();
  for (const Slot& slot : slots_) slot.accumulator->del_post_hook(slot.hook);
}

void Reducer::begin(int64_t step, int64_t micro_batches) {
  step_ = step;
  launched_ = 0;
  extra_.zero_();
  summation_->begin(micro_batches);
  // The first micro-batch's gradients would only be copied into the buffer, so kernels may write them there directly.
  if (gradients_.is_cpu()) {
    for (const Slot& slot : slots_) ops::offer_gradient_place(slot.parameter, slot.gradient);
  }
  for (Bucket& bucket : buckets_) bucket.awaited = bucket.slots;
}

void Reducer::backward(const at::Tensor& loss, Turn turn) {
  turn_ = turn;
  if (const timeline::Scope scope("backward"); loss.requires_grad()) loss.backward();
  pulse::beat();
  if (turn == Turn::last) return;
  close_micro_batch();
  summation_->next();
}

void Reducer::take_gradient(Slot& slot) {
  at::Tensor& fresh = slot.parameter.mutable_grad();
  if (const at::Tensor of_copy = ops::take_lowered_gradient(slot.parameter); of_copy.defined())
    fresh = fresh.defined() ? fresh + of_copy : of_copy;
  if (!fresh.defined()) return;
  summation_->add(slot.gradient, fresh);
  slot.written = true;
  fresh.reset();
  if (turn_ != Turn::last) return;
  --buckets_[slot.bucket].awaited;
  while (launched_ + 1 < buckets_.size() && buckets_[launched_].awaited == 0) launch_next();
}

void Reducer::close_micro_batch() {
  ops::withdraw_gradient_places();
  for (Slot& slot : slots_) {
    if (!std::exchange(slot.written, false)) summation_->add(slot.gradient, {});
  }
  summation_->add(summed_extra_, extra_);
  summation_->flush();
  extra_.zero_();
}

void Reducer::launch_next() {
  const at::Tensor& bucket = buckets_[launched_++].values;
  timeline::mark("bucket", static_cast<int64_t>(bucket.nbytes()));
  summation_->launch(bucket, {"summing gradients", step_});
}

void Reducer::finish() {
  const timeline::Scope scope("waiting for gradients");
  close_micro_batch();
  while (launched_ < buckets_.size()) launch_next();
  summation_->finish();
  extra_.copy_(summed_extra_);
}

}  // namespace lockstep
