#include "data_hdf5/batch_plan.h"

#include <algorithm>

#include "lib/core/bytes.h"

namespace lockstep {
namespace {

int64_t count_epoch_samples(int64_t samples, const BatchRules& rules) {
  if (rules.replacement) {
    return rules.global_batch *
           (rules.steps_per_epoch > 0 ? rules.steps_per_epoch : divide_up(samples, rules.global_batch));
  }
  const int64_t rest = samples % rules.global_batch;
  return rules.drop_last || (rest == 1 && (rules.micro_batch > 1 || rules.shares > 0)) ? samples - rest : samples;
}

}  // namespace

Span share_of(int64_t count, int rank, int ranks) {
  return {divide_up(count * rank, ranks), divide_up(count * (rank + 1), ranks)};
}

BatchPlan::BatchPlan(int64_t samples, int64_t seed, const BatchRules& rules)
    : order_(samples, seed),
      rules_(rules),
      samples_(samples),
      epoch_samples_(count_epoch_samples(samples, rules)),
      steps_per_epoch_(divide_up(epoch_samples_, rules.global_batch)) {}

int64_t BatchPlan::dropped_samples() const { return rules_.replacement ? 0 : samples_ - epoch_samples_; }

int64_t BatchPlan::samples_before(int64_t step) const {
  return step / steps_per_epoch_ * epoch_samples_ + step % steps_per_epoch_ * rules_.global_batch;
}

int64_t BatchPlan::samples_in(int64_t step) const { return samples_before(step + 1) - samples_before(step); }

int64_t BatchPlan::micro_batches_in(int64_t step) const {
  if (rules_.shares > 0) return rules_.shares;
  const int64_t samples = samples_in(step);
  const bool single_left_over = samples > 1 && samples % rules_.micro_batch == 1;
  return divide_up(samples, rules_.micro_batch) - (single_left_over ? 1 : 0);
}

void BatchPlan::balance(std::vector<std::vector<int64_t>> classes) {
  std::erase_if(classes, [](const std::vector<int64_t>& samples) { return samples.empty(); });
  classes_ = std::make_shared<const std::vector<std::vector<int64_t>>>(std::move(classes));
}

int64_t BatchPlan::sample_at(int64_t epoch, int64_t position) const {
  if (!classes_)
    return rules_.replacement ? order_.with_replacement(epoch, position) : order_.shuffled(epoch, position);
  Random random(make_key(order_.key(epoch, position), std::ssize(*classes_)));
  const std::vector<int64_t>& samples = (*classes_)[random.below(std::ssize(*classes_))];
  return samples[random.below(std::ssize(samples))];
}

Draws BatchPlan::draws(int64_t step, int64_t micro_batch) const {
  const int64_t epoch = step / steps_per_epoch_;
  const int64_t samples = samples_in(step);
  Span slots{micro_batch * rules_.micro_batch,
             micro_batch + 1 == micro_batches_in(step) ? samples : (micro_batch + 1) * rules_.micro_batch};
  if (rules_.shares > 0) slots = share_of(samples, static_cast<int>(micro_batch), rules_.shares);
  const bool stands_in = slots.size() == 0;
  if (stands_in) slots = {0, 1};
  const double progress = total_steps_ > 0 ? static_cast<double>(step) / static_cast<double>(total_steps_) : 1;
  Draws draws;
  for (int64_t slot = slots.begin; slot < slots.end; ++slot) {
    const int64_t position = step % steps_per_epoch_ * rules_.global_batch + slot;
    draws.push_back({sample_at(epoch, position), slot, samples, order_.key(epoch, position), Purpose::train, stands_in,
                     /*interim=*/false, progress});
  }
  return draws;
}

Draws validation_draws(int64_t samples, int64_t batch, int64_t number) {
  const int64_t begin = number * batch;
  const int64_t size = std::min(batch, samples - begin);
  Draws draws;
  for (int64_t slot = 0; slot < size; ++slot) {
    draws.push_back({begin + slot, slot, size, make_key(Purpose::validate, begin + slot), Purpose::validate});
  }
  return draws;
}

}  // namespace lockstep
