#pragma once

#include "lib/core/worker.h"
#include "lib/train/checkpoint/run_folder.h"

namespace lockstep {

/// Saves on a thread of its own, so that training stops only for one copy of the state. Main thread only.
class CheckpointWriter {
 public:
  /// `folder` must outlive it.
  CheckpointWriter(RunFolder& folder, int64_t keep);

  /// Copies the tensors of `live`, after waiting for the save before. Once the file stands, `summary` is written, with
  /// the weights' hash. Values that are not finite are an error, and are not saved.
  void start(Checkpoint live, const RunFolder::Occasion& occasion, Json summary);

  /// Throws what the last save threw, if that is over.
  void check();
  void wait();

 private:
  void write(Checkpoint checkpoint, const RunFolder::Occasion& occasion, Json summary);

  RunFolder& folder_;
  int64_t keep_;
  std::shared_future<void> saving_;
  Worker worker_;
};

}  // namespace lockstep
