#pragma once

// Finds the members of a tar without reading them, so that they can be read in any order, by any thread, and from a
// tar within a tar. Streaming libraries cannot do that.

#include <functional>
#include <string>
#include <vector>

#include "lib/core/files.h"

namespace lockstep {

struct TarMember {
  std::string name;
  int64_t offset = 0;
  int64_t size = 0;
};

using ReadAt = std::function<void(int64_t offset, std::span<uint8_t> out)>;

/// Lists the regular files of the archive at the offset and size in `whole`. Errors are InputErrors that begin with
/// whole.name.
std::vector<TarMember> list_tar(const ReadAt& read, const TarMember& whole);

}  // namespace lockstep
