#include "lib/train/replica.h"

#include <ATen/ATen.h>

#include "lib/core/error.h"

namespace lockstep {

Replica::Replica(torch::nn::Module& model, LossLayout layout, const ReplicaOptions& options, Communicator& comm)
    : layout_(std::move(layout)),
      clip_norm_(options.clip_norm),
      comm_(comm),
      for_norms_(options.for_norms),
      parameters_(model),
      statistics_(model, parameters_.values().options()),
      reducer_(parameters_, comm, options.bucket_bytes, statistics_.scratch_size() + std::ssize(layout_.terms)),
      optimizer_(options.optimizer, parameters_),
      terms_(reducer_.extra().slice(0, statistics_.scratch_size())) {
  statistics_.observe_into(reducer_.extra());
  if (for_norms_ != nullptr) {
    peers_->sum = [this](const at::Tensor& values) {
      for_norms_->all_reduce(values, {"synchronised batch norm", step_}).wait();
    };
    statistics_.share_with(peers_);
  }
  if (options.loss_scale) loss_scale_.emplace(*options.loss_scale, parameters_.values().device());
  // The seed is the same everywhere, but LibTorch's normal numbers differ between instruction sets.
  comm.broadcast(parameters_.values(), {"sharing the first weights"}).wait();
}

StepInput Replica::make_input(int64_t step, int64_t samples, std::vector<Batch> batches, double rate,
                              Communicator& host) const {
  const at::ScalarType type = parameters_.values().scalar_type();
  StepInput input{
      step, samples, std::move(batches), {{"samples", at::full({}, samples, type)}}, optimizer_.make_rate(rate)};
  if (layout_.counts.empty()) return input;

  const at::Tensor totals = at::zeros({std::ssize(layout_.counts)}, at::kLong);
  for (const Batch& batch : input.batches) {
    if (batch.counts.size() != layout_.counts.size())
      fail("a batch has {} counts, not {}", batch.counts.size(), layout_.counts.size());
    if (!batch.stands_in) totals.add_(at::tensor(batch.counts));
  }
  host.all_reduce(totals, {"summing counts", step}).wait();
  for (int64_t i = 0; i < totals.numel(); ++i) input.counts[layout_.counts[i]] = totals[i].to(type);
  return input;
}

void Replica::begin_step(const StepInput& input) {
  step_ = input.step;
  samples_ = input.samples;
  peers_->contributes = input.batches.empty() || !input.batches.front().stands_in;
  reducer_.begin(step_);
}

void Replica::reduce(const GlobalSums& sums) {
  comm_.all_reduce(sums.flat(), {"summing the forward pass", step_}).wait();
}

void Replica::backward(const Terms& terms, const Batch& batch, Turn turn) {
  const double share = static_cast<double>(batch.samples) / static_cast<double>(samples_);
  at::Tensor loss = at::zeros({}, terms_.options());
  for (int64_t i = 0; i < terms_.numel(); ++i) {
    const LossLayout::Term& term = layout_.terms[i];
    const auto value = terms.find(term.name);
    if (value == terms.end()) fail("the family's loss lacks the term '{}'", term.name);
    if (!batch.stands_in) terms_[i].add_(value->second.detach(), term.of_global_sums ? share : 1.0);
    if (term.weight != 0) loss = loss.add(value->second, batch.stands_in ? 0 : term.weight);
  }
  // When a bucket fills can differ between ranks. In one queue with the norms' collectives, it must follow them all.
  if (for_norms_ == &comm_) turn = Turn::more_follow;
  reducer_.backward(loss_scale_ ? loss_scale_->apply(loss) : loss, turn);
}

void Replica::finish_step(const StepInput& input) {
  reducer_.finish();
  const auto skip = loss_scale_ ? std::optional(loss_scale_->remove(reducer_.gradients())) : std::nullopt;
  if (clip_norm_ > 0) clip_gradients(parameters_, reducer_.gradients(), clip_norm_);
  optimizer_.step(reducer_.gradients(), input.rate, skip, input.momentum);
  statistics_.commit(skip);
}

NamedTensors Replica::optimizer_state() const {
  NamedTensors state = optimizer_.state();
  if (loss_scale_) state.merge(loss_scale_->state());
  return state;
}

}  // namespace lockstep
