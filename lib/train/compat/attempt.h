#pragma once

#include "lib/train/compat/trainer.h"
#include "lib/train/training_loop.h"

namespace lockstep {

/// Release 089d0d6's Attempt: a TrainingLoop that resolves the settings and builds the model itself.
class Attempt {
 public:
  /// Collective. All arguments must outlive it, and `val` may be null.
  Attempt(RunSettings& job, const Reader& data, const Reader* val, RunPaths paths, RunFolder* folder, World& world,
          Log& log);

  void continue_from(EarlierRun earlier, bool allow_change) { loop_.resume_or_start(std::move(earlier), allow_change); }
  ExitStatus run() { return loop_.run(); }

 private:
  std::unique_ptr<FamilyModel> model_;
  TrainingLoop loop_;
};

}  // namespace lockstep
