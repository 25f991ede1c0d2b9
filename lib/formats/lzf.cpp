#include "lib/formats/lzf.h"

namespace lockstep {

std::optional<std::vector<uint8_t>> decompress_lzf(ByteView packed, size_t size) {
  std::vector<uint8_t> out;
  for (size_t at = 0; at < packed.size() && out.size() <= size;) {
    const size_t control = packed[at++];
    size_t length = control >> 5;
    if (length == 0) {  // A run of literal bytes.
      if (control >= packed.size() - at) return std::nullopt;
      out.insert(out.end(), &packed[at], &packed[at + control] + 1);
      at += control + 1;
      continue;
    }
    if (packed.size() - at < (length == 7 ? 2U : 1U)) return std::nullopt;
    if (length == 7) length += packed[at++];
    const size_t back = ((control & 31) << 8 | packed[at++]) + 1;
    if (back > out.size()) return std::nullopt;
    for (size_t i = 0; i < length + 2; ++i) out.push_back(out[out.size() - back]);
  }
  return out.size() == size ? std::optional(std::move(out)) : std::nullopt;
}

}  // namespace lockstep
