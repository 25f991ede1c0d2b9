#include "lib/data/review.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "lib/core/notices.h"
#include "lib/core/text.h"
#include "lib/data/array_values.h"

namespace lockstep {

void Findings::see_values(const Array& array, std::optional<double> nodata) {
  visit_values(array, [&]<class Value>(std::span<const Value> values) {
    // Independent lanes let the compiler vectorise the comparisons, which it may not reorder for floating-point values.
    constexpr size_t kLanes = 64 / sizeof(Value);
    std::array<Value, kLanes> lows{};
    std::array<Value, kLanes> highs{};
    lows.fill(std::numeric_limits<Value>::max());
    highs.fill(std::numeric_limits<Value>::lowest());
    // A comparison with NaN is false, so NaN is passed over.
    const auto widen = [&](size_t lane, Value value) {
      lows[lane] = value < lows[lane] ? value : lows[lane];
      highs[lane] = value > highs[lane] ? value : highs[lane];
    };
    for (; !nodata && values.size() >= kLanes; values = values.subspan(kLanes)) {
      for (size_t lane = 0; lane < kLanes; ++lane) widen(lane, values[lane]);
    }
    for (const Value value : values) {
      if (static_cast<double>(value) != nodata) widen(0, value);
    }
    const Value low = std::ranges::min(lows);
    const Value high = std::ranges::max(highs);
    if (low <= high) add({.least = static_cast<double>(low), .most = static_cast<double>(high)});
  });
}

void Findings::add(const Findings& other) {
  for (const auto& [label, count] : other.classes) classes[label] += count;
  least = std::min(least, other.least);
  most = std::max(most, other.most);
}

Json Findings::to_json() const {
  Json json = {{"classes", classes}};
  if (least <= most) json.update({{"least", least}, {"most", most}});
  return json;
}

Findings Findings::from_json(const Json& json) {
  const Findings none;
  return {json.at("classes"), json.value("least", none.least), json.value("most", none.most)};
}

void log_class_counts(const char* title, const std::map<int64_t, int64_t>& counts,
                      const std::vector<std::string>& names, Log& log) {
  constexpr size_t kMostListed = 40;
  const auto describe = [&](const auto& entry) {
    const auto [label, count] = entry;
    const std::string name = label < std::ssize(names) ? names[label] : std::to_string(label);
    const bool ends_in_digit = name.find_last_not_of("0123456789") + 1 < name.size();
    return fmt::format("{}{} {}", name, ends_in_digit ? ":" : "", format_count(count));
  };
  if (counts.size() > kMostListed) {
    const auto [fewest, most] = std::ranges::minmax_element(counts, {}, [](const auto& entry) { return entry.second; });
    log.info("  {}: {} classes, from {} to {}", title, format_count(std::ssize(counts)), describe(*fewest),
             describe(*most));
  } else if (!counts.empty()) {
    std::vector<std::string> parts(counts.size());
    std::ranges::transform(counts, parts.begin(), describe);
    log.info("  {}: {}", title, fmt::join(parts, ", "));
  }
}

void note_if_constant(ByteView pixels, size_t pixel_bytes, const std::string& where) {
  if (pixels.size() <= pixel_bytes ||
      !std::ranges::equal(pixels.subspan(pixel_bytes), pixels.first(pixels.size() - pixel_bytes)))
    return;
  note_warning("constant image", where,
               "all pixels of the packed image are equal; check the source, and the range if you scaled it");
}

}  // namespace lockstep
