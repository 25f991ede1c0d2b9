#pragma once

#include <map>
#include <string>

#include "lib/core/files.h"
#include "lib/weights/named_tensors.h"

namespace lockstep {

struct Safetensors {
  NamedTensors tensors;
  std::map<std::string, std::string> metadata;
};

/// Writes the file atomically, and syncs it to disk.
void write_safetensors(const Path& path, const Safetensors& contents);

/// The tensors share the ownership of `bytes`. Errors are InputErrors that begin with `where`.
Safetensors parse_safetensors(std::string bytes, const std::string& where);

}  // namespace lockstep
