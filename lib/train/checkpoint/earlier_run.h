#pragma once

#include <memory>
#include <optional>

#include "lib/train/checkpoint/run_folder.h"
#include "lib/train/run_settings.h"
#include "lib/weights/torch_file.h"

namespace lockstep {

/// What the run folder held when this process started. Every rank has a copy.
struct EarlierRun {
  std::unique_ptr<RunSettings> job;  ///< The earlier run's settings; null in a new folder.
  std::optional<Checkpoint> checkpoint;
  bool finished = false;
  std::optional<TorchCheckpoint> of_script;  ///< A PyTorch script's checkpoint, instead of `checkpoint` and `job`.
  Path source;                               ///< The checkpoint's file.
  std::string damage;                        ///< Why the latest checkpoint is unusable, if `source` is an older one.
  /// The summary of a finished run whose last checkpoint has been deleted, so that `checkpoint` is an older one.
  Json finished_summary;

  /// Collective. Only rank 0 has a `folder`.
  static EarlierRun read(const RunPaths& paths, const RunFolder* folder, const RunSettings& now, Communicator& comm);

  /// Fills in the batch sizes and the thread count that `now` leaves unset, with the values that the run began with.
  void pass_on(RunSettings& now) const;
  /// Applies RunOptions::alternatives to `now`.
  void keep_alternatives(const Config& alternatives, RunSettings& now) const;

  /// Throws an InputError unless the settings `now` and the data that `fresh` describes match the earlier run. With
  /// `allow_change`, changes that a checkpoint survives are accepted, and are returned as text.
  std::vector<std::string> check_same(const RunSettings& now, const RunState& fresh, const RunPaths& paths,
                                      bool allow_change = false) const;
};

}  // namespace lockstep
