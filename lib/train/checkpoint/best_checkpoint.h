#pragma once

#include "lib/train/checkpoint/earlier_run.h"

namespace lockstep {

/// What must be done when a run starts, so that RunState::best describes the file best.safetensors.
struct BestAtStart {
  Path inherited;               ///< Another run's file, which becomes the best. It is known on rank 0 only.
  bool is_resumed_one = false;  ///< The checkpoint that the run starts from becomes the best.
  std::string former_metric;    ///< If set, the present best was chosen by this metric, which no longer counts.
  std::string note;             ///< For the log.

  /// Forgets the best score in `state` if it is by another metric than `metric`, or if the run is `imported` from a
  /// checkpoint whose best file cannot be found. Collective.
  static BestAtStart settle(RunState& state, const std::string& metric, const Path& imported, Communicator& comm);
};

}  // namespace lockstep
