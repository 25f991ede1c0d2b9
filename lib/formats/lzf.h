// LZF, with which PCD files and h5py compress.
#pragma once

#include <optional>
#include <vector>

#include "lib/core/bytes.h"

namespace lockstep {

/// Null if `packed` is damaged, or does not give exactly `size` bytes.
std::optional<std::vector<uint8_t>> decompress_lzf(ByteView packed, size_t size);

}  // namespace lockstep
