#include "lib/families/classification/import/naming.h"

#include <algorithm>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/core/unicode.h"
#include "lib/data/class_list.h"

namespace lockstep::classification {
namespace {

bool means_no_value(const std::string& label) {
  const std::string text = to_lower(label);
  return text == "nan" || text == "n/a" || text == "#n/a" || text == "null" ||
         (text.starts_with('#') && text.ends_with('!'));
}

void warn_if_sorted_as_text(const std::vector<std::string>& names, Log& log) {
  // The text before the first digits, and their number.
  const auto split = [](const std::string& name) {
    const size_t begin = std::min(name.find_first_of("0123456789"), name.size());
    return std::pair(name.substr(0, begin),
                     parse_integer(name.substr(begin, name.find_first_not_of("0123456789", begin) - begin)));
  };
  const auto is_numbered = [&](const std::string& name) {
    return split(name).second && split(name).first == split(names.front()).first;
  };
  const auto descent = std::ranges::is_sorted_until(names, {}, split);
  if (descent == names.end() || !std::ranges::all_of(names, is_numbered)) return;
  log.warn(
      "the classes are sorted as text, as in torchvision, so '{}' comes before '{}' and the class numbers differ from "
      "the names; for another order, list the names in a file for --classes",
      descent[-1], *descent);
}

}  // namespace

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
  std::map<std::string, int64_t> of_given_names;
  for (const std::string& name : given_.value_or(Classes()).names)
    of_given_names.emplace(composed(name), of_given_names.size());
  const bool all_are_given_names =
      std::ranges::all_of(counts_, [&](const auto& label) { return of_given_names.contains(label.first); });
  const auto is_class_number = [&](const auto& label) {
    return parse_integer(label.first).value_or(INT64_MAX) < std::ssize(of_given_names);
  };
  const bool must_be_names = are_names_ || (all_are_given_names && !std::ranges::all_of(counts_, is_class_number));
  if (numbers_less_names >= 0 && !must_be_names) {
    const auto means_the_same = [&](const auto& label) {
      return parse_integer(label.first) == of_given_names.at(label.first);
    };
    if (all_are_given_names && !std::ranges::all_of(counts_, means_the_same))
      log.warn(
          "the labels are taken as class numbers, which count from 0, although the classes also have them as names; if "
          "they are names, list the classes so that both agree");
    return given_.value_or(found);
  }

  if (given_ && !given_->names.empty()) {
    found = *given_;
  } else {
    for (const auto& [text, count] : counts_) {
      if (!is_utf8(text)) bad_input("the label '{}' is not UTF-8; save the labels in that encoding", text);
      if (means_no_value(text))
        bad_input(
            "{} the label '{}', which marks a missing value; remove those rows, or list the classes with --classes "
            "FILE",
            count == 1 ? "a sample has" : "samples have", text);
      found.names.push_back(text);
    }
    found.count = std::ssize(found.names);
    if (given_ && given_->count != found.count)
      bad_input("the labels have {} names, not {}; list the classes in order with --classes FILE", found.count,
                given_->count);
    warn_of_doubtful_names(found.names, log);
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

void warn_of_doubtful_names(const std::vector<std::string>& names, Log& log) {
  warn_if_sorted_as_text(names, log);
  std::map<std::string, std::string> by_lower_case;
  for (const std::string& name : names) {
    if (const auto [other, is_first] = by_lower_case.emplace(to_lower(name), name); !is_first)
      return log.warn("'{}' and '{}' are two classes; if they are one, spell them alike", other->second, name);
  }
}

}  // namespace lockstep::classification
