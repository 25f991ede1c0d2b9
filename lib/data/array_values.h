// Converts between vectors and the arrays that records store.
#pragma once

#include <algorithm>
#include <span>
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

/// Calls `visit` with a span of the array's values, in their own type.
template <class Visit>
void visit_values(const Array& array, const Visit& visit) {
  const auto as = [&]<class Value>(Value /*tag*/) {
    visit(std::span(reinterpret_cast<const Value*>(array.bytes.data()), array.bytes.size() / sizeof(Value)));
  };
  switch (array.type) {
    case DType::uint8:
      return as(uint8_t{});
    case DType::int8:
      return as(int8_t{});
    case DType::uint16:
      return as(uint16_t{});
    case DType::int16:
      return as(int16_t{});
    case DType::int32:
      return as(int32_t{});
    case DType::int64:
      return as(int64_t{});
    case DType::float32:
      return as(float{});
    case DType::float64:
      return as(double{});
  }
}

}  // namespace lockstep
