#pragma once

#include <memory>
#include <optional>

#include "lib/train/job.h"
#include "lib/train/run_folder.h"

namespace lockstep {

/// What the run folder held when this attempt began, known to every rank.
struct EarlierRun {
  std::unique_ptr<Job> job;  ///< Null in a new folder.
  std::optional<Checkpoint> checkpoint;
  bool finished = false;

  /// Collective. Only rank 0 has a `folder`.
  static EarlierRun read(const RunPaths& paths, const RunFolder* folder, const Job& now, Communicator& comm);

  /// Throws an InputError unless `now`, on the data that `fresh` describes, is the same run.
  void check_same(const Job& now, const RunState& fresh, const RunPaths& paths) const;
};

}  // namespace lockstep
