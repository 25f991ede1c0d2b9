#pragma once

#include "app/configuration.h"
#include "lib/train/job.h"

namespace lockstep {

inline Flag checkpoint_flag() { return {"ckpt", "FILE", "The checkpoint"}; }

/// The model of --ckpt on this rank's device, with the settings that it holds unless -f or `assignments` give others.
struct TrainedModel {
  /// Collective.
  TrainedModel(const Arguments& arguments, const std::vector<std::string>& assignments, const Context& context);

  Path path;
  int64_t step = 0;
  std::unique_ptr<Job> job;
  std::unique_ptr<FamilyLoop> loop;
};

}  // namespace lockstep
