#pragma once

#include <vector>

#include "data_hdf5/format.h"

namespace lockstep {

/// Writes one shard atomically and returns its manifest entry. `first_index` is the index of its first record in the
/// split, and `source` is the packer's stamp of the source files.
ShardInfo write_shard(const Path& path, const Description& description, std::vector<Record> records,
                      int64_t first_index, uint64_t source);

}  // namespace lockstep
