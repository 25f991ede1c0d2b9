#pragma once

#include <bit>
#include <cstdint>
#include <iterator>
#include <span>

namespace lockstep {

static_assert(std::endian::native == std::endian::little,
              "the file formats are read and written as raw memory, which needs a little-endian CPU");

using ByteView = std::span<const uint8_t>;

/// Returns the memory of a contiguous container as bytes.
template <class Container>
ByteView bytes_of(const Container& values) {
  return {reinterpret_cast<const uint8_t*>(std::data(values)), std::size(values) * sizeof(*std::data(values))};
}

template <class Container>
std::span<uint8_t> writable_bytes_of(Container& values) {
  return {reinterpret_cast<uint8_t*>(std::data(values)), std::size(values) * sizeof(*std::data(values))};
}

constexpr int64_t divide_up(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr int64_t round_up(int64_t value, int64_t multiple) { return divide_up(value, multiple) * multiple; }

}  // namespace lockstep
