#pragma once

// The HDF5 structure of a shard. Its data sets are contiguous, so their contents
// are written and read at their offsets without the library. Thread-safe.

#include "data_hdf5/format.h"

namespace lockstep {

struct ShardExtents {
  int64_t samples = 0;
  std::vector<int64_t> elements;  ///< The total number of elements of each field.
  std::vector<int64_t> chunks;    ///< The total number of chunks of each field.
};

/// Makes the file at its full size, with its data sets allocated but not filled.
void create_container(const Path& path, const Description& description, const ShardExtents& extents, uint64_t content,
                      uint64_t source);

/// Reads back a shard's manifest entry. Throws an InputError if HDF5 cannot open it.
ShardInfo describe_container(const Path& path, const std::vector<Field>& fields);

}  // namespace lockstep
