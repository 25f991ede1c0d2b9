#pragma once

// The training step. Loading, the upload to the GPU and CUDA graph replay happen around it, in step_runner.cpp.

#include <ATen/core/grad_mode.h>

#include <concepts>
#include <optional>

#include "lib/core/timeline.h"
#include "lib/train/step/replica.h"

namespace lockstep {

/// What a step needs from a model. FamilyModel provides it for every family.
template <class Model>
concept TrainableModel = requires(Model model, const Batch batch, const Sums sums, const Counts counts) {
  { model.measure(batch) } -> std::same_as<Sums>;  // The forward pass.
  { model.loss(sums, counts) } -> std::same_as<Terms>;
};

/// The forward pass of one micro-batch. It returns sums over the samples, such as the summed cross-entropy.
template <TrainableModel Model>
Sums forward_pass(Model& model, Replica& replica, const Batch& batch) {
  replica.prepare_forward_pass(batch);
  return model.measure(batch);
}

/// The sums that a loss needs over the whole global batch.
struct FirstPass {
  GlobalSums global_sums;
  /// The result of this rank's only micro-batch, with its autograd graph, if that forward pass need not be repeated.
  std::optional<Sums> reusable;
};

/// Computes the global sums that the loss declares, and does nothing if it declares none. Collective.
template <TrainableModel Model>
FirstPass compute_global_sums(Model& model, Replica& replica, const std::vector<Batch>& micro_batches) {
  FirstPass pass{replica.zero_global_sums()};
  if (!pass.global_sums.needed()) return pass;
  // The autograd graphs of several micro-batches would not fit in memory, so those take a pass without gradients. Such
  // a pass may round differently, so a reproducible run takes it for a single micro-batch too.
  if (micro_batches.size() == 1 && !replica.is_reproducible()) {
    pass.reusable = forward_pass(model, replica, micro_batches.front());
    if (!micro_batches.front().stands_in) pass.global_sums.add(*pass.reusable);
  } else {
    const at::NoGradGuard no_gradients;
    for (const Batch& batch : micro_batches) pass.global_sums.add(forward_pass(model, replica, batch));
  }
  replica.reduce(pass.global_sums);
  return pass;
}

/// One update of the weights. Every rank calls it on its main thread, also a rank without micro-batches, and all end
/// with the same weights. It only queues work on a GPU and reads nothing back, so a CUDA graph can capture it.
template <TrainableModel Model>
void training_step(Model& model, Replica& replica, const StepInput& input) {
  Reducer& reducer = replica.reducer();
  ModelBuffers& buffers = replica.buffers();
  replica.begin_step(input);

  // A few losses, such as batch Dice, need sums over all ranks before any gradient. For the rest this does nothing.
  const FirstPass first_pass = compute_global_sums(model, replica, input.batches);

  for (const Batch& batch : input.batches) {
    // Forward. Changes to buffers, such as running statistics, are recorded here and committed at the end.
    const Sums sums = first_pass.reusable ? *first_pass.reusable : forward_pass(model, replica, batch);
    buffers.record_changes(batch);

    // Loss. It divides by counts over the global batch, so gradients are summed and never averaged.
    const Terms terms = model.loss(first_pass.global_sums.substitute(sums), input.counts);
    const at::Tensor loss = replica.weigh_and_record_loss(terms, batch);

    // Backward. During this rank's last micro-batch, each bucket of gradients starts its all-reduce when it is full.
    const bool is_last = &batch == &input.batches.back();
    reducer.backward(replica.apply_loss_scale(loss), replica.turn(is_last));
  }

  // Reduction. Wait for the sums of the gradients, the loss terms and the buffers' changes over all ranks.
  reducer.finish();
  const at::Tensor& gradients = reducer.gradients();

  // If a summed value is not finite, `skip` is 1 on every rank, and neither the weights nor the buffers change.
  const timeline::Scope profile("optimiser");
  const at::Tensor skip = replica.unscale_and_check_finite();

  // Clipping, the update, and the commit of the buffers.
  if (replica.clip_norm() > 0) clip_gradients(replica.parameters(), gradients, replica.clip_norm());
  replica.optimizer().step(gradients, /*learning rate*/ input.rate, skip, input.momentum);
  buffers.commit(skip);
}

}  // namespace lockstep
