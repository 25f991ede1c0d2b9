#pragma once

#include <cstdint>
#include <vector>

#include "lib/core/files.h"

namespace lockstep {

/// The array of unsigned bytes in an IDX file, the format of MNIST.
struct IdxArray {
  std::vector<int64_t> shape;
  std::vector<uint8_t> values;
};

/// Reads an IDX file, which may be gzipped.
IdxArray read_idx(const Path& path);

}  // namespace lockstep
