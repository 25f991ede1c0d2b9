#include "lib/report/event_writer.h"

#include <fmt/format.h>

#include <bit>

#include "lib/core/clock.h"
#include "lib/core/process.h"

namespace lockstep {
namespace {

// The three protobuf messages that we need are a few fields each, too few to link protobuf for.
enum class Wire { varint = 0, fixed64 = 1, bytes = 2, fixed32 = 5 };
enum EventField { kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5, kSessionLog = 7 };
constexpr int kSummaryValue = 1;
constexpr int kValueTag = 1;
constexpr int kValueScalar = 2;
constexpr int kSessionStatus = 1;
constexpr int kSessionStart = 1;

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

template <class Number>
std::string raw(Number value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string field(int number, Wire wire, const std::string& payload) {
  return varint(number << 3 | static_cast<int>(wire)) + (wire == Wire::bytes ? varint(payload.size()) : "") + payload;
}

std::string masked_crc32c(const std::string& bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) != 0 ? 0x82f63b78 : 0);
  }
  return raw<uint32_t>(std::rotr(~crc, 15) + 0xa282ead8);
}

// TensorBoard reads the files in the order of their names.
Path new_file_in(const Path& folder) {
  make_folders(folder);
  return folder / fmt::format("events.out.tfevents.{:.6f}.{}", unix_seconds(), host_name());
}

}  // namespace

EventWriter::EventWriter(const Path& folder, int64_t first_step) : file_(new_file_in(folder), File::Mode::append) {
  write_event(0, field(kFileVersion, Wire::bytes, "brain.Event:2"));
  write_event(first_step, field(kSessionLog, Wire::bytes, field(kSessionStatus, Wire::varint, varint(kSessionStart))));
}

void EventWriter::add_scalar(const std::string& tag, double value, int64_t step) {
  const std::string entry =
      field(kValueTag, Wire::bytes, tag) + field(kValueScalar, Wire::fixed32, raw(static_cast<float>(value)));
  write_event(step, field(kSummary, Wire::bytes, field(kSummaryValue, Wire::bytes, entry)));
}

void EventWriter::write_event(int64_t step, const std::string& what) {
  const std::string event =
      field(kWallTime, Wire::fixed64, raw(unix_seconds())) + field(kStep, Wire::varint, varint(step)) + what;
  const std::string length = raw<uint64_t>(event.size());
  file_.write(bytes_of(length + masked_crc32c(length) + event + masked_crc32c(event)));
}

}  // namespace lockstep
