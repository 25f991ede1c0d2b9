#include "lib/weights/key_prefixes.h"

#include <algorithm>

#include "lib/core/error.h"
#include "lib/core/notices.h"
#include "lib/core/text.h"
#include "lib/weights/pretrained.h"

namespace lockstep {

bool names_an_average(const std::string& key) {
  std::string words = " " + to_lower(key) + " ";
  std::ranges::replace_if(words, [](char letter) { return letter == '.' || letter == '_' || letter == '-'; }, ' ');
  return words.find(" ema ") != std::string::npos;
}

std::string without_wrappers(std::string key) {
  constexpr std::string_view kCompiled = "_orig_mod.";
  constexpr std::string_view kDistributed = "module.";
  for (size_t place = 0; (place = key.find(kCompiled)) != std::string::npos;) key.erase(place, kCompiled.size());
  return key.substr(key.starts_with(kDistributed) ? kDistributed.size() : 0);
}

NamedTensors with_keys_of(const NamedTensors& model, NamedTensors weights, const std::string& where) {
  std::map<std::string, size_t> fitting{{"", 0}};  // By prefix.
  for (const auto& [key, tensor] : weights) {
    size_t start = 0;
    do {
      if (model.contains(key.substr(start))) ++fitting[key.substr(0, start)];
    } while ((start = key.find('.', start) + 1) > 0);
  }
  const auto merit = [](const auto& entry) {
    return std::tuple(entry.second, !names_an_average(entry.first), entry.first.empty());
  };
  const auto& best = *std::ranges::max_element(fitting, {}, merit);
  const std::string& prefix = best.first;
  // A few keys, such as "conv1.weight", also fit under the prefix of any block of another model.
  if (2 * best.second < std::min(model.size(), weights.size())) return weights;
  for (const auto& other : fitting) {
    if (&other == &best || other.second != best.second) continue;
    if (merit(other) == merit(best))
      bad_input("{} has two sets of the model's weights, under '{}' and '{}'; save the one that you want by itself",
                where, prefix, other.first);
    if (names_an_average(other.first))
      note("another state dict", where,
           fmt::format("it also has an EMA copy under '{}', which is not used", other.first));
  }
  if (prefix.empty()) return weights;
  NamedTensors under = under_prefix(weights, prefix);
  const int64_t others = std::ssize(weights) - std::ssize(under);
  note("prefix of keys", where,
       fmt::format("removed the prefix '{}' from its keys{}", prefix,
                   others > 0 ? ", and left out " + format_count(others, "tensor") + " without it" : ""));
  return under;
}

}  // namespace lockstep
