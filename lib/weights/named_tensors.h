#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <map>
#include <string>

#include "lib/core/bytes.h"

namespace lockstep {

using NamedTensors = std::map<std::string, at::Tensor>;

/// The memory of a contiguous CPU tensor.
ByteView bytes_of_tensor(const at::Tensor& tensor);

/// Returns the tensors detached and on the CPU. Tensors that are on the CPU already are not copied.
NamedTensors on_host(NamedTensors tensors);

/// Hashes the names, and the values in C order whatever their layout in memory.
uint64_t hash_tensors(const NamedTensors& tensors, uint64_t seed = 0);

/// Returns the end of an error message, which shows a few of the keys that only one side has.
std::string show_unmatched_keys(const NamedTensors& file, const NamedTensors& model);

/// Fills each of `targets` from the source of the same name, converting the number type. A missing name or another
/// shape is an InputError that begins with `where`.
void copy_by_key(const NamedTensors& sources, const NamedTensors& targets, const std::string& where);

}  // namespace lockstep
