#pragma once

// torch.compile, DDP and Lightning put their own attributes' names before the keys of a state dict.

#include "lib/weights/named_tensors.h"

namespace lockstep {

/// Whether a key or a prefix has the word "ema", as that of an exponential moving average of the weights does.
bool names_an_average(const std::string& key);

/// Removes torch.compile's "_orig_mod." from anywhere in a key, and DDP's "module." from its beginning.
std::string without_wrappers(std::string key);

/// Returns the tensors under the prefix with which their keys fit those of `model` best, without that prefix. It
/// records a notice about the file `where` if there is a prefix, and throws an InputError if two fit equally well.
NamedTensors with_keys_of(const NamedTensors& model, NamedTensors weights, const std::string& where);

}  // namespace lockstep
