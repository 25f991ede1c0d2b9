#pragma once

#include <string>

#include "lib/core/files.h"
#include "lib/weights/named_tensors.h"

namespace lockstep {

/// Whether a file that begins so is from torch.save, in its zip format or the one before.
bool is_torch_file(std::string_view bytes);

/// The state dict in it: the whole, or what stands under "state_dict", "model_state_dict", "model" or "module". No code
/// of the file is run. Errors are InputErrors without the file's name.
NamedTensors parse_torch_file(const std::string& bytes);

/// What a training script has saved.
struct TorchCheckpoint {
  NamedTensors weights;
  std::vector<std::string> keys;          ///< Of those, in the model's order.
  std::map<std::string, double> numbers;  ///< Those beside them, such as "epoch".
  std::vector<NamedTensors> optimizer;    ///< The state under "optimizer", for each of its parameters in order.
};
TorchCheckpoint parse_torch_checkpoint(const std::string& bytes);

/// A state dict for torch.load. Atomic and durable.
void write_torch_file(const Path& path, const NamedTensors& tensors);

}  // namespace lockstep
