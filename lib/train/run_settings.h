#pragma once

#include <memory>
#include <string>

#include "lib/comm/world.h"
#include "lib/family/entry.h"
#include "lib/train/settings.h"
#include "lib/train/step/optimizer.h"
#include "lib/train/step/schedule.h"

namespace lockstep {

/// All the settings of a run, typed and checked.
class RunSettings {
 public:
  /// Throws an InputError for an unknown key or a bad value. Without a `family` key it is the first family's.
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
  std::unique_ptr<FamilySetup> family;

  const Schema& schema() const { return schema_; }
  const FamilyEntry& entry() const { return *std::ranges::find(families_, family_name, &FamilyEntry::name); }

  /// Reads other settings for the same program, such as those stored with a run.
  std::unique_ptr<RunSettings> parse_stored(const std::string& yaml, const std::string& origin) const;

  /// "KEY is A, but was B" for each setting that makes this another run than `earlier`.
  std::vector<std::string> differences_from(const RunSettings& earlier) const;

  struct Change {
    std::string text;
    bool can_be_allowed = false;
  };
  /// The same, with whether a checkpoint of `earlier` would still fit.
  std::vector<Change> changes_from(const RunSettings& earlier) const;

  /// Collective. Throws an InputError if the ranks were given settings that make other runs or other collectives.
  void require_same_on_all_ranks(Communicator& comm) const;

  int64_t validation_batch(const ScoreLayout& layout) const {
    return validate.batch.value_or(layout.has_large_samples ? 1 : (train.micro_batch > 0 ? train.micro_batch : 32));
  }
  /// These depend on the device, so make_loop() comes first.
  int compute_threads(const World& world) const;
  int loader_threads(const World& world) const;

  /// Collective. Opens the device, prepares it to compute, and makes the family's model there from the seed.
  std::unique_ptr<FamilyModel> make_loop(const Description& training_data, World& world) const;

 private:
  Families families_;
  Schema schema_;
};

}  // namespace lockstep
