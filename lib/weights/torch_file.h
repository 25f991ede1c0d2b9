#pragma once

#include <string>

#include "lib/weights/named_tensors.h"

namespace lockstep {

/// Whether a file that begins so is from torch.save, in its zip format or the one before.
bool is_torch_file(std::string_view bytes);

/// The state dict in it: the whole, or what stands under "state_dict", "model_state_dict", "model" or "module". No code
/// of the file is run. Errors are InputErrors without the file's name.
NamedTensors parse_torch_file(const std::string& bytes);

}  // namespace lockstep
