#include "lib/core/hash.h"

#include <xxhash.h>

#include <charconv>

#include "lib/core/error.h"

namespace lockstep {

uint64_t hash_bytes(ByteView bytes, uint64_t seed) { return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed); }

std::string to_hex(uint64_t value) { return fmt::format("{:016x}", value); }

uint64_t from_hex(std::string_view text) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, 16);
  if (error != std::errc() || end != text.data() + text.size())
    bad_input("'{}' is not a hash; expected up to 16 hexadecimal digits", text);
  return value;
}

}  // namespace lockstep
