#pragma once

#include <torch/nn/module.h>

#include "lib/train/checkpoint/checkpoint.h"
#include "lib/weights/torch_file.h"

namespace lockstep {

/// What the run that takes over a Python script's checkpoint looks like.
struct ResumeTarget {
  const torch::nn::Module& model;
  NamedTensors optimizer;  ///< Its state as it starts.
  RunState state;
  int64_t steps_per_epoch = 0;
  int64_t first_epoch = 0;  ///< As the script counts.
  std::string best_by;
};

/// From a dictionary with "state_dict", "epoch" (the next to run), "optimizer" and perhaps "best_acc1" in per cent.
/// Errors are InputErrors that begin with `where`.
Checkpoint import_torch_checkpoint(const TorchCheckpoint& file, const ResumeTarget& target, const std::string& where);

}  // namespace lockstep
