#pragma once

#include <torch/nn/module.h>

#include "lib/train/checkpoint/checkpoint.h"
#include "lib/weights/torch_file.h"

namespace lockstep {

/// The run that resumes from a PyTorch script's checkpoint.
struct ResumeTarget {
  const torch::nn::Module& model;
  NamedTensors optimizer;  ///< The optimiser's initial state.
  RunState state;
  int64_t steps_per_epoch = 0;
  int64_t first_epoch = 0;  ///< The number that the script gives its first epoch.
  std::string best_by;
};

/// Converts a torch.save dictionary with "state_dict", "epoch" (the next one to run), "optimizer" and optionally
/// "best_acc1" in per cent.
/// Errors are InputErrors that begin with `where`.
Checkpoint import_torch_checkpoint(const TorchCheckpoint& file, const ResumeTarget& target, const std::string& where);

}  // namespace lockstep
