#pragma once

#include <string>

#include "lib/core/files.h"
#include "lib/core/json.h"
#include "lib/weights/named_tensors.h"

namespace lockstep {

/// Whether a file that begins with these bytes is from torch.save, in its zip format or its legacy format.
bool is_torch_file(std::string_view bytes);

/// Returns the file's state dict: the top-level dictionary, or the one under "state_dict", "model_state_dict", "model"
/// or "module". No code in the file is run. Errors are InputErrors without the file's name.
NamedTensors parse_torch_file(const std::string& bytes);

/// A checkpoint that a PyTorch training script has saved.
struct TorchCheckpoint {
  NamedTensors weights;
  std::vector<std::string> keys;          ///< The keys of `weights`, in the model's order.
  std::map<std::string, double> numbers;  ///< The top-level numbers, such as "epoch".
  std::vector<NamedTensors> optimizer;    ///< The state under "optimizer", for each of its parameters in order.
};
TorchCheckpoint parse_torch_checkpoint(const std::string& bytes);

/// Writes a state dict that torch.load can read. It writes the file atomically, and syncs it to disk.
void write_torch_file(const Path& path, const NamedTensors& tensors);
/// The same for a dictionary that has the state dict under `key`, and the numbers and texts of the object `beside`.
void write_torch_checkpoint(const Path& path, const std::string& key, const NamedTensors& tensors, const Json& beside);

}  // namespace lockstep
