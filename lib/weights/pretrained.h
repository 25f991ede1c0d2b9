#pragma once

#include <string>

#include "lib/core/files.h"
#include "lib/weights/named_tensors.h"

namespace lockstep {

/// Reads the model's tensors from a safetensors file, a Lockstep checkpoint or a torch.save file, without the prefix
/// "module." that DDP gives them. Errors are InputErrors that name the file.
NamedTensors read_weights(const Path& path);
NamedTensors parse_weights(std::string bytes, const Path& path);

/// Returns the tensors whose keys begin with `prefix`, with the prefix removed from the keys.
NamedTensors under_prefix(const NamedTensors& tensors, const std::string& prefix);

/// Fills each target that has a source of the same name, and returns a line for the log that counts the loaded, missing
/// and unused tensors. A different shape, or no match at all, is an InputError that begins with `where`.
std::string load_matching(const NamedTensors& sources, const NamedTensors& targets, const std::string& where);

/// Adapts a first convolution's weight [O, C, ...] to another number of input channels. The weights of added channels
/// start at zero, so the output is unchanged. The weights of removed channels are added to the last remaining channel.
at::Tensor fit_input_channels(const at::Tensor& weight, int64_t channels);

}  // namespace lockstep
