#pragma once

#include <string>

#include "lib/core/files.h"
#include "lib/weights/named_tensors.h"

namespace lockstep {

/// The model's tensors in a safetensors file, a Lockstep checkpoint or a torch.save file, without the prefix "module."
/// that DDP gives them. Errors are InputErrors that name the file.
NamedTensors read_weights(const Path& path);
NamedTensors parse_weights(std::string bytes, const Path& path);

/// The tensors whose keys begin with `prefix`, without it.
NamedTensors under_prefix(const NamedTensors& tensors, const std::string& prefix);

/// Fills each target that has a source of its name, and returns what matched, what was missing and what was left over.
/// Another shape, or no match at all, is an InputError that begins with `where`.
std::string load_matching(const NamedTensors& sources, const NamedTensors& targets, const std::string& where);

/// A first convolution [O, C, ...] for another number of input channels. Those that are added start at zero, so it
/// computes what it did; those that go are added to the last that stays.
at::Tensor fit_input_channels(const at::Tensor& weight, int64_t channels);

}  // namespace lockstep
