#include "lib/formats/tar.h"

#include <algorithm>
#include <charconv>
#include <numeric>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace lockstep {
namespace {

constexpr int64_t kBlock = 512;
constexpr int64_t kLongestRecord = 1 << 16;

std::string_view until_zero(std::string_view field) { return field.substr(0, field.find('\0')); }

/// Parses a header number, which is octal, or binary if octal would not fit. Returns a negative value if it is neither.
int64_t number_in(std::string_view field) {
  int64_t value = -1;
  if (field[0] == '\x80') {
    uint64_t bits = 0;
    for (const char byte : field.substr(1)) bits = bits << 8 | static_cast<uint8_t>(byte);
    return static_cast<int64_t>(bits);
  }
  const std::string digits(trim(until_zero(field)));
  std::from_chars(digits.data(), digits.data() + digits.size(), value, 8);
  return value;
}

bool has_right_checksum(std::string header) {
  const int64_t stated = number_in(std::string_view(header).substr(148, 8));
  header.replace(148, 8, 8, ' ');
  return stated == std::accumulate(header.begin(), header.end(), 0,
                                   [](int sum, char byte) { return sum + static_cast<uint8_t>(byte); });
}

/// Finds the value of `key` in pax records, which are lines of "LENGTH KEY=VALUE".
std::string pax_value(const std::string& records, const std::string& key) {
  const size_t at = records.find(" " + key + "=");
  const size_t start = at + key.size() + 2;
  return at == std::string::npos ? "" : records.substr(start, records.find('\n', start) - start);
}

}  // namespace

std::vector<TarMember> list_tar(const ReadAt& read, const TarMember& whole) {
  const auto text_at = [&](int64_t at, int64_t size) {
    std::string text(size, '\0');
    read(whole.offset + at, writable_bytes_of(text));
    return text;
  };
  std::vector<TarMember> members;
  std::string next_name;
  std::optional<int64_t> next_size;
  for (int64_t at = 0;;) {
    if (at + kBlock > whole.size) bad_input("{} is truncated: it lacks the end of a tar archive", whole.name);
    const std::string block = text_at(at, kBlock);
    if (std::ranges::count(block, '\0') == kBlock) return members;
    const std::string_view header = block;
    const int64_t size = std::exchange(next_size, {}).value_or(number_in(header.substr(124, 12)));
    if (size < 0 || !has_right_checksum(block))
      bad_input("{} is {}", whole.name,
                at == 0 ? "not an uncompressed tar archive" : fmt::format("damaged at byte {}", at));
    at += kBlock;
    if (size > whole.size - at) bad_input("{} is truncated inside {}", whole.name, until_zero(header.substr(0, 100)));

    const char kind = header[156];
    if (kind == 'L' || kind == 'x') {  // A GNU long name or a pax header, which describes the next member.
      const std::string record = text_at(at, std::min(size, kLongestRecord));
      next_name = kind == 'L' ? std::string(until_zero(record)) : pax_value(record, "path");
      if (kind == 'x') next_size = parse_integer(pax_value(record, "size"));
    } else {
      const std::string_view folder =
          header.substr(257, 6) == std::string_view("ustar\0", 6) ? until_zero(header.substr(345, 155)) : "";
      if (next_name.empty()) next_name = Path(folder) / until_zero(header.substr(0, 100));
      if (kind == '0' || kind == '\0') members.push_back({next_name, whole.offset + at, size});
      next_name.clear();
    }
    at += round_up(size, kBlock);
  }
}

}  // namespace lockstep
