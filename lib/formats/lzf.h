// Decompresses LZF, which PCD files and h5py use.
#pragma once

#include <optional>
#include <vector>

#include "lib/core/bytes.h"

namespace lockstep {

/// Returns nullopt if `packed` is damaged or does not decompress to exactly `size` bytes.
std::optional<std::vector<uint8_t>> decompress_lzf(ByteView packed, size_t size);

}  // namespace lockstep
