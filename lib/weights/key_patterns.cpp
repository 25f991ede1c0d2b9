#include "lib/weights/key_patterns.h"

#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>

#include "lib/core/error.h"

namespace lockstep {

bool matches_key(const std::string& pattern, const std::string& key) {
  return fnmatch(pattern.c_str(), key.c_str(), 0) == 0 || fnmatch((pattern + ".*").c_str(), key.c_str(), 0) == 0;
}

void require_match(const std::string& setting, const std::string& pattern, const std::vector<std::string>& keys) {
  if (std::ranges::any_of(keys, [&](const std::string& key) { return matches_key(pattern, key); })) return;
  constexpr size_t kMostShown = 24;
  std::vector<std::string> modules;
  for (const std::string& key : keys) {
    const std::string module = key.substr(0, key.find('.'));
    if (modules.size() < kMostShown && std::ranges::count(modules, module) == 0) modules.push_back(module);
  }
  bad_input("{}: the pattern '{}' matches no key; the keys that it could match begin with {}", setting, pattern,
            fmt::join(modules, ", "));
}

}  // namespace lockstep
