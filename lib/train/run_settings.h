#pragma once

#include <memory>
#include <string>

#include "lib/family/entry.h"
#include "lib/train/compat/job.h"
#include "lib/train/settings.h"
#include "lib/train/step/freezing.h"
#include "lib/train/step/optimizer.h"
#include "lib/train/step/schedule.h"

namespace lockstep {

/// All settings of a run, parsed and checked. Some values are still open then, such as the number of classes or the
/// global batch size. prepare_run() in startup.h fills those in, and all later code takes the settings as constant.
class RunSettings : public JobAdapter {
 public:
  /// Throws an InputError for an unknown key or a bad value. Without a `family` key, the first family is taken.
  RunSettings(const Config& config, Families families);
  RunSettings(const RunSettings&) = delete;  // The schema points at the members.
  RunSettings& operator=(const RunSettings&) = delete;

  std::string family_name;
  int64_t seed = 0;
  DataSettings data;
  TrainSettings train;
  OptimizerSettings optimizer;
  ScheduleSettings schedule;
  ValidateSettings validate;
  CheckpointSettings checkpoint;
  /// If train.precision was auto, why start-up replaced it by the value that it now has. Otherwise it is empty.
  std::string reason_for_precision;
  std::unique_ptr<FamilySetup> family;  ///< Holds the family's own settings.
  FreezeSettings frozen;

  const Schema& schema() const { return schema_; }
  const FamilyEntry& entry() const { return *std::ranges::find(families_, family_name, &FamilyEntry::name); }

  /// Parses another run's settings, such as those in a checkpoint, with the same list of families.
  std::unique_ptr<RunSettings> parse_stored(const std::string& yaml, const std::string& origin) const;

  /// The number of samples in one forward pass of validation.
  int64_t validation_batch(const ScoreLayout& layout) const {
    return validate.batch.value_or(layout.has_large_samples ? 1 : (train.micro_batch > 0 ? train.micro_batch : 32));
  }

 private:
  Families families_;
  Schema schema_;
};

}  // namespace lockstep
