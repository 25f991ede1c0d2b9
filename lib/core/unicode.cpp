#include "lib/core/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <memory>
#include <optional>

namespace lockstep {
namespace {

std::optional<std::string> normalised(const std::string& text, utf8proc_uint8_t* (*to_form)(const utf8proc_uint8_t*)) {
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; })) return text;
  const std::unique_ptr<void, decltype(&std::free)> result(
      to_form(reinterpret_cast<const utf8proc_uint8_t*>(text.c_str())), std::free);
  return result ? std::optional<std::string>(static_cast<const char*>(result.get())) : std::nullopt;
}

}  // namespace

bool is_utf8(const std::string& text) { return normalised(text, utf8proc_NFC).has_value(); }

std::string composed(const std::string& text) { return normalised(text, utf8proc_NFC).value_or(text); }

Path in_any_spelling(const Path& folder, const std::string& name) {
  for (const std::string& other : {composed(name), normalised(name, utf8proc_NFD).value_or(name)}) {
    std::error_code ignored;
    if (other != name && !exists(folder / name, ignored) && exists(folder / other, ignored)) return folder / other;
  }
  return folder / name;
}

}  // namespace lockstep
