#pragma once

#include <set>

#include "lib/core/worker.h"
#include "lib/train/checkpoint/run_folder.h"

namespace lockstep {

/// Writes checkpoints on a background thread, so that training waits only for a copy in memory. Main thread only.
class CheckpointWriter {
 public:
  /// `folder` must outlive the writer. `keep` is checkpoint.keep.
  CheckpointWriter(RunFolder& folder, int64_t keep);

  /// Waits for the previous save, copies the tensors of `live`, and starts writing them. Once the file is complete,
  /// `summary` is written with the weights' hash added. Values that are not finite are an error, and are not saved.
  void start(Checkpoint live, const RunFolder::Occasion& occasion, Json summary);

  /// Rethrows the error of the last save, if that save has ended with one. Does not wait.
  void check();
  /// A tensor that is not finite makes a save fail, except for those of these that are not finite now, such as masks.
  void allow_present_infinities(const NamedTensors& tensors);
  /// Waits for the last save, and rethrows its error.
  void wait();

 private:
  void write(Checkpoint checkpoint, const RunFolder::Occasion& occasion, Json summary);

  RunFolder& folder_;
  int64_t keep_;
  std::set<std::string> may_be_infinite_;
  std::shared_future<void> saving_;
  Worker worker_;
};

}  // namespace lockstep
