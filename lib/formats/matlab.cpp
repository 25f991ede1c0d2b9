#include "lib/formats/matlab.h"

#include <zlib.h>

#include <array>

#include "lib/core/bytes.h"
#include "lib/core/error.h"

namespace lockstep {
namespace {

enum Type : uint32_t {
  kInt8 = 1,
  kUint8,
  kInt16,
  kUint16,
  kInt32,
  kUint32,
  kDouble = 9,
  kMatrix = 14,
  kCompressed,
  kUtf8,
  kUtf16
};
constexpr uint8_t kStructureClass = 2;
constexpr uint8_t kTextClass = 4;

[[noreturn]] void damaged() { bad_input("it is truncated or damaged"); }

template <class Number>
Number first_of(std::string_view bytes) {
  Number number{};
  if (bytes.size() < sizeof number) damaged();
  bytes.copy(reinterpret_cast<char*>(&number), sizeof number);
  return number;
}

struct Element {
  uint32_t type = 0;
  std::string_view bytes;
};

Element take_element(std::string_view& bytes) {
  const auto [type, size] = first_of<std::array<uint32_t, 2>>(bytes);
  // An element of up to four bytes is stored inside its eight-byte tag.
  const bool is_small = type >> 16 != 0;
  if (!is_small && size > bytes.size() - 8) damaged();
  const Element element = is_small ? Element{type & 0xffff, bytes.substr(4, std::min(type >> 16, 4U))}
                                   : Element{type, bytes.substr(8, size)};
  bytes.remove_prefix(std::min<size_t>(bytes.size(), 8 + (is_small ? 0 : round_up(size, type == kCompressed ? 1 : 8))));
  return element;
}

/// Removes the flags, shape and name that a matrix begins with, and returns its class.
uint8_t take_matrix_head(std::string_view& bytes) {
  const auto kind = first_of<uint8_t>(take_element(bytes).bytes);
  take_element(bytes);
  take_element(bytes);
  return kind;
}

std::string text_of_matrix(std::string_view matrix) {
  if (matrix.empty()) return "";
  const uint8_t kind = take_matrix_head(matrix);
  const auto [type, bytes] = matrix.empty() ? Element{} : take_element(matrix);
  if (bytes.empty()) return "";
  if (kind == kTextClass) {
    std::string text;
    for (size_t i = 0; i < bytes.size(); i += type == kUint16 || type == kUtf16 ? 2 : 1) text += bytes[i];
    return text;
  }
  if (type == kDouble) return fmt::format("{}", first_of<double>(bytes));
  if (type == kInt8 || type == kUint8) return std::to_string(first_of<uint8_t>(bytes));
  if (type == kInt16 || type == kUint16) return std::to_string(first_of<uint16_t>(bytes));
  return bytes.size() >= 4 && type != kMatrix ? std::to_string(first_of<int32_t>(bytes)) : "";
}

std::string inflated(std::string_view bytes) {
  constexpr uLongf kMostBytes = 16 << 20;
  std::string plain(kMostBytes, '\0');
  uLongf size = kMostBytes;
  const int status = uncompress(reinterpret_cast<Bytef*>(plain.data()), &size,
                                reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  if (status == Z_BUF_ERROR) bad_input("it holds more than {} bytes", kMostBytes);
  if (status != Z_OK) damaged();
  plain.resize(size);
  return plain;
}

}  // namespace

std::vector<std::map<std::string, std::string>> parse_matlab_table(std::string_view bytes) {
  constexpr size_t kHeaderBytes = 128;
  if (bytes.size() < kHeaderBytes || bytes.substr(kHeaderBytes - 3, 3) != "\x01IM")
    bad_input("it is not a little-endian MAT-file of version 5");
  for (bytes.remove_prefix(kHeaderBytes); !bytes.empty();) {
    Element variable = take_element(bytes);
    const std::string plain = variable.type == kCompressed ? inflated(variable.bytes) : "";
    if (std::string_view unread = plain; !unread.empty()) variable = take_element(unread);
    if (variable.type != kMatrix || take_matrix_head(variable.bytes) != kStructureClass) continue;

    const auto name_bytes = first_of<uint32_t>(take_element(variable.bytes).bytes);
    const std::string_view names = take_element(variable.bytes).bytes;
    if (name_bytes == 0 || names.empty()) damaged();
    std::vector<std::map<std::string, std::string>> rows;
    while (!variable.bytes.empty()) {
      auto& row = rows.emplace_back();
      for (size_t at = 0; at < names.size(); at += name_bytes) {
        const std::string_view name = names.substr(at, name_bytes);
        row[std::string(name.substr(0, name.find('\0')))] = text_of_matrix(take_element(variable.bytes).bytes);
      }
    }
    return rows;
  }
  bad_input("it holds no array of structures");
}

}  // namespace lockstep
