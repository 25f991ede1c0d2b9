#pragma once

// Predicts many samples on all ranks. The ranks meet only at the start and at the end, and running the same command
// again continues it.

#include "lib/comm/world.h"
#include "lib/predict/listing.h"
#include "lib/train/run_settings.h"

namespace lockstep::predict {

struct Request {
  const RunSettings& settings;
  std::vector<FamilyModel*> models;
  Predictor& predictor;  ///< Made by the first model.
  std::vector<Input> inputs;
  Path output;  ///< A folder, or a table if the family writes one with that extension and no folder has that name.
  bool force = false;
  bool skip_bad = false;
  /// If set, it is called with a sample's case name before the sample is predicted, and may change the ensemble.
  std::function<void(const std::string&)> before_case;
  /// If set, rank 0 calls it with all items before any is predicted.
  std::function<void(std::span<const Item>)> review;
};

/// Returns "paused" if a signal has stopped it. Collective.
ExitStatus run(const Request& request, World& world, Log& log);

/// The Predictor of the first model's family. If the family has none, it returns one that calls predict().
std::unique_ptr<Predictor> predictor_for(std::span<const std::unique_ptr<FamilyModel>> models);

}  // namespace lockstep::predict
