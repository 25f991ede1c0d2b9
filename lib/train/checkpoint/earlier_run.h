#pragma once

#include <memory>
#include <optional>

#include "lib/train/checkpoint/run_folder.h"
#include "lib/train/run_settings.h"
#include "lib/weights/torch_file.h"

namespace lockstep {

/// What the run folder held when this attempt began, known to every rank.
struct EarlierRun {
  std::unique_ptr<RunSettings> job;  ///< Null in a new folder.
  std::optional<Checkpoint> checkpoint;
  bool finished = false;
  std::optional<TorchCheckpoint> of_script;  ///< In the place of `checkpoint` and `job`.
  Path source;                               ///< Of the checkpoint.
  std::string damage;                        ///< What is wrong with the latest, if the source is one before it.

  /// Collective. Only rank 0 has a `folder`.
  static EarlierRun read(const RunPaths& paths, const RunFolder* folder, const RunSettings& now, Communicator& comm);

  /// Gives `now` what the first start has fixed, where it leaves that open.
  void pass_on(RunSettings& now) const;

  /// Throws an InputError unless `now`, on the data that `fresh` describes, is the same run, or differs only in what
  /// can be allowed and is. Returns those changes.
  std::vector<std::string> check_same(const RunSettings& now, const RunState& fresh, const RunPaths& paths,
                                      bool allow_change = false) const;
};

}  // namespace lockstep
