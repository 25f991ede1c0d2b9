#include "lib/formats/idx.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "lib/core/error.h"
#include "lib/formats/input_stream.h"

namespace lockstep {

IdxArray read_idx(const Path& path) {
  constexpr uint8_t kUnsignedByte = 0x08;
  constexpr double kMaxBytes = 0x1p36;
  InputStream in(path);
  std::array<uint8_t, 4> word{};
  if (in.read(word) != word.size() || word[0] != 0 || word[1] != 0 || word[3] == 0) {
    bad_input("{} is not an IDX file", path.string());
  }
  if (word[2] != kUnsignedByte) {
    bad_input("{} holds IDX type {:#04x}, but only unsigned bytes (0x08) are read", path.string(), word[2]);
  }

  IdxArray array;
  array.shape.resize(word[3]);
  double claimed = 1;
  for (int64_t& extent : array.shape) {
    if (in.read(word) != word.size()) bad_input("{} is truncated inside its header", path.string());
    for (const uint8_t byte : word) extent = extent * 256 + byte;
    claimed *= static_cast<double>(extent);
  }
  if (std::isnan(claimed) || claimed == 0 || claimed > kMaxBytes) {
    bad_input("{} claims the shape {}, which is empty or over 64 GiB", path.string(), array.shape);
  }

  // Grow the buffer as data arrives, so that a false header cannot force a huge allocation.
  const auto expected = static_cast<size_t>(claimed);
  for (size_t done = 0; done < expected;) {
    array.values.resize(std::min(expected, 2 * done + (size_t{1} << 20)));
    done += in.read(std::span(array.values).subspan(done));
    if (done < array.values.size()) {
      bad_input("{} is truncated: its shape {} needs {} bytes, but it has {}", path.string(), array.shape, expected,
                done);
    }
  }
  if (in.read(word) != 0) bad_input("{} has more data than its shape {} needs", path.string(), array.shape);
  return array;
}

}  // namespace lockstep
