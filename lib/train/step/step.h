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
  replica.begin_step(input);  // Clears the previous step's gradients and loss terms.

  // A few losses, such as batch Dice, need sums over all ranks before any gradient. For those, this runs an extra
  // forward pass and an all-reduce, and a rank with a single micro-batch can reuse that pass below.
  const FirstPass first_pass = compute_global_sums(model, replica, input.batches);

  for (const Batch& batch : input.batches) {
    // Forward. Every micro-batch starts from the same buffers, such as running statistics; its changes are recorded.
    const Sums sums = first_pass.reusable ? *first_pass.reusable : forward_pass(model, replica, batch);
    buffers.record_changes(batch);

    // Loss. Global sums, if there are any, take their global value and keep their local gradient. The terms divide by
    // counts over the global batch, so gradients are summed and never averaged.
    const Terms terms = model.loss(first_pass.global_sums.substitute(sums), input.counts);
    const at::Tensor loss = replica.weighted_sum_of_terms(terms, batch);  // It also records the terms for the log.

    // Backward. During this rank's last micro-batch, each bucket of gradients starts its all-reduce when it is full.
    const bool is_last = &batch == &input.batches.back();
    reducer.backward(replica.apply_loss_scale(loss), replica.when_to_all_reduce(is_last));
  }

  // Reduction. Start the remaining all-reduces, which also carry the loss terms and the buffers' changes, and wait.
  reducer.finish();
  const at::Tensor& flat_gradients = reducer.gradients();

  // Unscale in place. If a summed value is not finite, `skip` is 1 on every rank, and no weight or buffer changes.
  const timeline::Scope profile("optimiser");
  const at::Tensor skip = replica.unscale_and_check_finite();

  // Clip by the global norm, update the weights, and apply the mean of the recorded changes to the buffers.
  if (replica.clip_norm() > 0) clip_gradients(/*layout*/ replica.parameters(), flat_gradients, replica.clip_norm());
  replica.optimizer().step(flat_gradients, /*learning rate*/ input.rate, skip, input.momentum);
  buffers.commit(skip);
  replica.average().update(skip);  // It does nothing without train.ema_decay.
}

}  // namespace lockstep
