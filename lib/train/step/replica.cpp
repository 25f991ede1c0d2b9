#include "lib/train/step/replica.h"

#include <ATen/ATen.h>

#include "lib/core/error.h"
#include "lib/train/step/generator.h"

namespace lockstep {
namespace {

/// Gives all ranks rank 0's frozen parameters and buffers, which may have been initialised at random too.
void share_untrained_tensors(const torch::nn::Module& model, const at::Tensor& trainable, Communicator& comm) {
  std::vector<at::Tensor> tensors = model.parameters();
  for (const auto& [key, buffer] : buffers_written_in_place(model)) tensors.push_back(buffer);
  std::erase_if(tensors, [&](const at::Tensor& tensor) {
    return tensor.is_alias_of(trainable) || tensor.scalar_type() != trainable.scalar_type();
  });
  if (tensors.empty() || comm.size() == 1) return;
  const at::NoGradGuard no_gradients;
  const at::Tensor flat = at::flatten_dense_tensors(tensors);
  comm.broadcast(flat, {"sharing the first weights"}).wait();
  const std::vector<at::Tensor> received = at::unflatten_dense_tensors(flat, tensors);
  for (size_t i = 0; i < tensors.size(); ++i) tensors[i].copy_(received[i].view_as(tensors[i]));
}

}  // namespace

Replica::Replica(torch::nn::Module& model, LossLayout layout, const ReplicaOptions& options, Communicator& comm)
    : layout_(std::move(layout)),
      clip_norm_(options.clip_norm),
      order_(options.order),
      comm_(comm),
      for_norms_(options.for_norms),
      parameters_(model),
      buffers_(model, parameters_.values().options()),
      reducer_(parameters_, comm, options.bucket_bytes, buffers_.scratch_size() + std::ssize(layout_.terms), order_),
      optimizer_(options.optimizer, parameters_),
      average_(model, parameters_, options.ema_decay),
      terms_(reducer_.extra().slice(0, buffers_.scratch_size())),
      health_(at::zeros({1 + kLossesKept}, terms_.options().dtype(at::kFloat))) {
  buffers_.record_into(reducer_.extra());
  if (for_norms_ != nullptr) {
    peers_->sum = [this](const at::Tensor& values) {
      for_norms_->all_reduce(values, {"synchronised batch norm", step_}).wait();
    };
    buffers_.share_with(peers_);
  }
  if (options.loss_scale) loss_scale_.emplace(*options.loss_scale, parameters_.values().device());
  // The seed is the same everywhere, but LibTorch's normally distributed numbers differ between instruction sets.
  comm.broadcast(parameters_.values(), {"sharing the first weights"}).wait();
  share_untrained_tensors(model, parameters_.values(), comm);
  average_.restart();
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
      fail("a batch has {} counts, but the family's loss layout declares {}", batch.counts.size(),
           layout_.counts.size());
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
  micro_batches_ = input.micro_batches;
  losses_.clear();
  buffers_.begin_step();
  reducer_.begin(step_, micro_batches_);
}

void Replica::prepare_forward_pass(const Batch& batch) {
  buffers_.undo_changes();
  seed_generator(batch, parameters_.values().device());
}

void Replica::reduce(const GlobalSums& sums) {
  const Label label{"summing the forward pass", step_};
  if (!is_reproducible()) return comm_.all_reduce(sums.flat(), label).wait();
  const auto summation = make_summation(order_, sums.flat(), comm_);
  summation->begin(micro_batches_);
  for (const at::Tensor& part : sums.parts()) {
    summation->add(sums.flat(), part);
    summation->next();
  }
  summation->launch(sums.flat(), label);
  summation->finish();
}

at::Tensor Replica::weighted_sum_of_terms(const Terms& terms, const Batch& batch) {
  const double share = static_cast<double>(batch.samples) / static_cast<double>(samples_);
  at::Tensor loss = at::zeros({}, terms_.options());
  for (int64_t i = 0; i < terms_.numel(); ++i) {
    const LossLayout::Term& term = layout_.terms[i];
    const auto value = terms.find(term.name);
    if (value == terms.end()) fail("the family's loss lacks the term '{}'", term.name);
    if (!batch.stands_in) terms_[i].add_(value->second.detach(), term.of_global_sums ? share : 1.0);
    if (term.weight != 0) loss = loss.add(value->second, batch.stands_in ? 0 : term.weight);
  }
  if (std::ssize(losses_) < kLossesKept) losses_.push_back(loss.detach().reshape({}));
  return loss;
}

Turn Replica::when_to_all_reduce(bool is_last_micro_batch) const {
  // Buckets can fill at different moments on different ranks. If they share a communicator with synchronised batch
  // norm, they must wait until all of its collectives are issued, or the ranks would issue them in different orders.
  return is_last_micro_batch && for_norms_ != &comm_ ? Turn::last : Turn::more_follow;
}

// A sum is finite only if all its terms are finite, so one pass over the values is enough.
at::Tensor Replica::unscale_and_check_finite() {
  const auto is_not_finite = [](const at::Tensor& values) { return values.sum().mul(0).ne(0).to(at::kFloat); };
  const at::Tensor in_forward = is_not_finite(reducer_.extra());
  const at::Tensor in_backward =
      loss_scale_ ? loss_scale_->remove(reducer_.gradients()) : is_not_finite(reducer_.gradients());
  // A gradient that overflows is routine in fp16: the step is skipped, but it is not a Fault.
  const at::Tensor fault = loss_scale_ ? 2 * in_forward : at::maximum(2 * in_forward, in_backward);
  health_[0].copy_(fault);
  if (!losses_.empty()) health_.narrow(0, 1, std::ssize(losses_)).copy_(at::stack(losses_));
  terms_.masked_fill_(fault > 0, 0);
  return at::maximum(in_forward, in_backward);
}

NamedTensors Replica::optimizer_state() const {
  NamedTensors state = optimizer_.state();
  if (loss_scale_) state.merge(loss_scale_->state());
  state.merge(average_.unaveraged_state());
  return state;
}

}  // namespace lockstep
