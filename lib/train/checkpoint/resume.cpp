#include "lib/train/checkpoint/resume.h"

#include <fmt/ranges.h>

#include "lib/train/checkpoint/torch_checkpoint.h"
#include "lib/train/step/batch_sizes.h"

namespace lockstep {

void require_same_epoch_length(const EarlierRun& earlier, const std::vector<std::string>& changes,
                               const BatchPlan& plan, const Reader& data, int ranks) {
  if (!earlier.job) return;  // A checkpoint from torch.save has no settings, and counts whole epochs.
  if (const int64_t before = plan_batches(*earlier.job, data, ranks).steps_per_epoch();
      before != plan.steps_per_epoch()) {
    bad_input("an epoch would have {} steps, but had {}: {}", plan.steps_per_epoch(), before, fmt::join(changes, "; "));
  }
}

void restore_checkpoint(EarlierRun& earlier, const RunSettings& settings, torch::nn::Module& model,
                        const StepRunner& steps, RunState& state) {
  const NamedTensors optimizer = steps.replica().optimizer_state();
  const WeightAverage& average = steps.replica().average();
  const bool is_of_script = earlier.of_script.has_value();
  if (earlier.of_script) {
    const ResumeTarget target{model,
                              optimizer,
                              state,
                              steps.plan().steps_per_epoch(),
                              settings.checkpoint.first_epoch,
                              settings.validate.best_by};
    earlier.checkpoint = import_torch_checkpoint(*earlier.of_script, target, earlier.source);
    earlier.of_script.reset();
  }
  Checkpoint checkpoint = std::exchange(earlier.checkpoint, std::nullopt).value();

  copy_by_key(checkpoint.model, is_of_script ? model_state(model) : average.averaged_state(), earlier.source);
  // A run that changes to fp16 has no stored loss scale, and keeps the fresh one.
  if (const auto& scale = steps.replica().loss_scale()) checkpoint.optimizer.merge(scale->state());
  copy_by_key(checkpoint.optimizer, optimizer, earlier.source);
  if (is_of_script) average.restart();
  checkpoint.state.val_hash = state.val_hash;
  checkpoint.state.hardware = state.hardware;
  if (state.data.contains("legend")) checkpoint.state.data["legend"] = state.data["legend"];
  state = checkpoint.state;
  if (const int64_t total_steps = steps.schedule().total_steps; state.step > total_steps)
    bad_input("{} is from step {}, but the run would end at step {}", earlier.source.string(), state.step, total_steps);
}

}  // namespace lockstep
