#include "lib/train/health/non_finite_watch.h"

#include "lib/core/outcome.h"
#include "lib/core/pulse.h"
#include "lib/core/text.h"
#include "lib/train/health/fault_report.h"

namespace lockstep {

NonFiniteWatch::NonFiniteWatch(const TrainSettings& settings, const FamilyModel& model, const Reader& data,
                               const BatchPlan& plan, World& world, Log& log)
    : settings_(settings),
      model_(model),
      data_(data),
      plan_(plan),
      world_(world),
      log_(log),
      readback_(world.devices.device()) {}

void NonFiniteWatch::check(bool all, RunState& state, const std::function<void()>& before_failing) {
  while (const auto health = readback_.take(all)) {
    if (health->values[0].item<float>() == 0) {
      state.skips_in_a_row = 0;
      continue;
    }
    pulse::enter({"looking for faulty samples", health->step}, pulse::Pace::slow);
    const std::string fault = describe_fault(health->step, health->values, model_, data_, plan_, world_.comm);
    ++state.skipped_steps;
    --state.unlogged_steps;
    --state.epoch_steps;
    const bool skips = settings_.on_non_finite == "skip";
    if (skips && ++state.skips_in_a_row <= settings_.max_skips_in_a_row) {
      log_.warn("{}. All ranks skip that step", fault);
      continue;
    }
    before_failing();
    barrier(world_.comm, {"saving", health->step});
    record_outcome("diverged");
    fail("{}. That step was not saved. {}; or pass --allow-change with a lower optimizer.lr or a train.clip_norm{}",
         fault,
         skips ? format_count(settings_.max_skips_in_a_row, "step") + " before it were skipped too. Fix the data"
               : "Fix the data, or set train.on_non_finite=skip",
         settings_.precision == "fp16" ? ", or with train.precision=bf16, which has the range of fp32" : "");
  }
}

}  // namespace lockstep
