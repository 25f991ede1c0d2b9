#pragma once

#include "app/configuration.h"
#include "lib/train/checkpoint/checkpoint.h"
#include "lib/train/run_settings.h"

namespace lockstep {

/// In the metadata of an export: {"settings", "data", "step"}.
constexpr const char* kExportKey = "lockstep_export";

/// The model of --ckpt on this rank's device, with the settings that it holds unless -f or `assignments` give others.
/// Further --ckpt get models with the same settings.
struct TrainedModel {
  /// Collective.
  TrainedModel(const Arguments& arguments, const std::vector<std::string>& assignments, const Context& context);

  Path path;
  int64_t step = 0;
  std::unique_ptr<RunSettings> job;
  std::vector<std::unique_ptr<FamilyModel>> loops;

 private:
  void add_model(const Checkpoint& checkpoint, const Path& file, World& world);
};

}  // namespace lockstep
