#include "lib/families/classification/import/naming.h"

#include <algorithm>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/core/unicode.h"
#include "lib/data/class_list.h"

namespace lockstep::classification {

std::vector<std::string> read_class_names(const Path& path) { return read_class_name_lines(path); }

std::optional<Classes> given_classes(const ImportRequest& request) {
  const std::optional<std::string> option = request.option("classes");
  if (!option) {
    const bool adds = request.packed_train && request.packed_train->family == kFamilyName;
    return adds ? std::optional(Classes::of(*request.packed_train)) : std::nullopt;
  }
  const ClassList given = parse_class_list(*option, {.fewest = 1, .most = kMostClasses});
  Classes classes{given.count};
  for (const ClassLine& line : given.lines) classes.names.push_back(line.name);
  return classes;
}

void check_label(int64_t label, const std::optional<Classes>& classes, const std::string& where) {
  const int64_t count = classes ? classes->count : kMostClasses;
  if (label < 0 || label >= count)
    bad_input("{}: the label {} is out of range; classes are numbered 0 to {}", where, label, count - 1);
}

void LabelTexts::add(const std::string& text) { ++counts_[composed(text)]; }

Classes LabelTexts::finish(Log& log) {
  int64_t numbers_less_names = 0;
  Classes found;
  for (const auto& [text, count] : counts_) {
    const std::optional<int64_t> number = parse_integer(text);
    numbers_less_names += parse_real(text) ? count : -count;
    if (number) found.count = std::max(found.count, std::min(*number, kMostClasses) + 1);
  }
  if (numbers_less_names >= 0 && !are_names_) return given_.value_or(found);

  if (given_ && !given_->names.empty()) {
    found = *given_;
  } else {
    std::map<std::string, std::string> by_lower_case;
    for (const auto& [text, count] : counts_) {
      if (!is_utf8(text)) bad_input("the label '{}' is not UTF-8; save the labels in that encoding", text);
      found.names.push_back(text);
      if (const auto [other, is_first] = by_lower_case.emplace(to_lower(text), text); !is_first)
        log.warn("'{}' and '{}' are two classes; if they are one, spell them alike", other->second, text);
    }
    found.count = std::ssize(found.names);
    if (given_ && given_->count != found.count)
      bad_input("the labels have {} names, not {}; list the classes in order with --classes FILE", found.count,
                given_->count);
    warn_if_sorted_as_text(found.names, log);
  }
  for (int64_t label = 0; label < std::ssize(found.names); ++label)
    numbers_.emplace(composed(found.names[label]), label);
  return found;
}

int64_t LabelTexts::number_of(const std::string& text) const {
  if (numbers_.empty()) {
    const std::optional<int64_t> number = parse_integer(text);
    if (!number) bad_input("the label '{}' is not a class number, as most labels are", text);
    return *number;
  }
  const auto found = numbers_.find(composed(text));
  if (found == numbers_.end())
    bad_input("the label '{}' is not one of the classes{}", text, suggestion(text, given_.value_or(Classes()).names));
  return found->second;
}

void warn_if_sorted_as_text(const std::vector<std::string>& names, Log& log) {
  const auto split = [](const std::string& name) {
    const size_t digits = name.find_last_not_of("0123456789") + 1;
    return std::pair(name.substr(0, digits), parse_integer(name.substr(digits)));
  };
  if (!std::ranges::all_of(names, [&](const std::string& name) {
        return split(name).second && split(name).first == split(names.front()).first;
      }))
    return;
  const auto descent = std::ranges::is_sorted_until(names, {}, split);
  if (descent == names.end()) return;
  log.warn(
      "the classes are sorted as text, as in torchvision, so '{}' comes before '{}' and the class numbers differ from "
      "the names; for another order, list the names in a file for --classes",
      descent[-1], *descent);
}

}  // namespace lockstep::classification
