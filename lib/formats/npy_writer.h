#pragma once

#include <fmt/ranges.h>

#include <span>
#include <string>

namespace lockstep {

/// The first 128 bytes of a NumPy file of little-endian floats in C order, with at least two axes.
inline std::string npy_header(size_t bytes_per_value, std::span<const int64_t> shape) {
  // Version 1.0, and then 118 more bytes.
  return fmt::format("\x93NUMPY{:c}{:c}{:c}{:c}{:117}\n", 1, 0, 118, 0,
                     fmt::format("{{'descr': '<f{}', 'fortran_order': False, 'shape': ({}), }}", bytes_per_value,
                                 fmt::join(shape, ", ")));
}

}  // namespace lockstep
