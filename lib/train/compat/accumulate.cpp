// Release 089d0d6 spread the step over three public functions, which programs may call or override. They are the parts
// of training_step(), and the compatibility test checks that both ways give the same bits.

#include "lib/train/compat/accumulate.h"

#include "lib/train/step/step.h"

namespace lockstep {

void step_through_accumulate(FamilyModel& model, Replica& replica, const StepInput& input) {
  replica.begin_step(input);
  model.accumulate(replica, input);
  replica.finish_step(input);
}

void FamilyModel::accumulate(Replica& replica, const StepInput& input) {
  const FirstPass first_pass = compute_global_sums(*this, replica, input.batches);
  for (const Batch& batch : input.batches) {
    const Sums sums = first_pass.reusable ? *first_pass.reusable : forward_pass(*this, replica, batch);
    replica.backward(loss(first_pass.global_sums.substitute(sums), input.counts), batch,
                     &batch == &input.batches.back() ? Turn::last : Turn::more_follow);
  }
}

void Replica::backward(const Terms& terms, const Batch& batch, Turn turn) {
  buffers_.record_changes(batch);
  reducer_.backward(apply_loss_scale(weighted_sum_of_terms(terms, batch)), when_to_all_reduce(turn == Turn::last));
  buffers_.undo_changes();
}

void Replica::finish_step(const StepInput& input) {
  reducer_.finish();
  const timeline::Scope profile("optimiser");
  const at::Tensor skip = unscale_and_check_finite();
  if (clip_norm_ > 0) clip_gradients(parameters_, reducer_.gradients(), clip_norm_);
  optimizer_.step(reducer_.gradients(), input.rate, skip, input.momentum);
  buffers_.commit(skip);
  average_.update(skip);
}

}  // namespace lockstep
