#include "lib/train/early_stopping.h"

#include "lib/core/text.h"

namespace lockstep {

bool has_reached_target(const ValidateSettings& settings, const RunState& state, bool higher_is_better) {
  if (!settings.target || state.best.is_null()) return false;
  const double best = state.best["value"];
  return higher_is_better ? best >= *settings.target : best <= *settings.target;
}

std::string reason_to_stop_early(const ValidateSettings& settings, const RunState& state, bool higher_is_better) {
  if (has_reached_target(settings, state, higher_is_better)) {
    return fmt::format("{} reached validate.target={} after {}", settings.best_by, settings.target.value_or(0),
                       format_duration(state.seconds_to_best));
  }
  if (!settings.patience || state.validations_since_best < *settings.patience) return "";
  return fmt::format("{} has not improved in {} (validate.patience)", settings.best_by,
                     format_count(state.validations_since_best, "validation"));
}

}  // namespace lockstep
