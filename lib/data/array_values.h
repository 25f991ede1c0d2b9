// Converts between vectors and the arrays that records store.
#pragma once

#include <algorithm>
#include <vector>

#include "data_hdf5/record.h"
#include "lib/core/bytes.h"

namespace lockstep {

/// Copies the bytes of `values` into an array of this type and shape.
template <class Value>
Array array_of(DType type, Shape shape, const std::vector<Value>& values) {
  const ByteView bytes = bytes_of(values);
  return {type, std::move(shape), {bytes.begin(), bytes.end()}};
}

/// Copies the array's bytes into as many whole values as they fill. It does not check the array's type.
template <class Value>
std::vector<Value> values_of(const Array& array) {
  std::vector<Value> values(array.bytes.size() / sizeof(Value));
  std::copy_n(array.bytes.begin(), values.size() * sizeof(Value), writable_bytes_of(values).begin());
  return values;
}

}  // namespace lockstep
