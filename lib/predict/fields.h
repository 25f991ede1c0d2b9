#pragma once

// Several strings of any bytes as one, for the journal and for messages between ranks. Each is preceded by its length.

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::predict {

inline void append_field(std::string& bytes, std::string_view field) {
  const uint64_t length = field.size();
  bytes.append(reinterpret_cast<const char*>(&length), sizeof length).append(field);
}

template <class Strings = std::initializer_list<std::string_view>>
std::string join_fields(const Strings& fields) {
  std::string bytes;
  for (const auto& field : fields) append_field(bytes, field);
  return bytes;
}

/// A field that has been cut short is left out.
inline std::vector<std::string_view> fields_in(std::string_view bytes) {
  std::vector<std::string_view> fields;
  for (uint64_t length = 0; bytes.size() >= sizeof length; bytes.remove_prefix(length)) {
    std::memcpy(&length, bytes.data(), sizeof length);
    bytes.remove_prefix(sizeof length);
    if (length > bytes.size()) break;
    fields.push_back(bytes.substr(0, length));
  }
  return fields;
}

}  // namespace lockstep::predict
