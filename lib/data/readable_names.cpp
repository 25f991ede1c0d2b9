#include "lib/data/readable_names.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include "lib/core/error.h"
#include "lib/core/notices.h"
#include "lib/core/text.h"
#include "lib/core/unicode.h"
#include "lib/data/class_list.h"
#include "lib/formats/line_reader.h"

namespace lockstep {
namespace {

constexpr std::string_view kSeparators = "\t;,: ";

using KeyOf = std::function<std::string(const std::string&)>;

/// Letter case is ignored, unless it tells two ids apart.
KeyOf keys_for(const std::vector<std::string>& ids) {
  const auto in_lower_case = [](const std::string& id) { return to_lower(composed(id)); };
  std::set<std::string> keys;
  for (const std::string& id : ids) keys.insert(in_lower_case(id));
  return keys.size() == ids.size() ? KeyOf(in_lower_case) : KeyOf(composed);
}

std::string unquoted(std::string_view text) {
  const size_t first = text.find_first_not_of(kSeparators);
  if (first == std::string_view::npos) return "";
  return split_fields(text.substr(first, text.find_last_not_of(kSeparators) + 1 - first), '\n').front();
}

/// An id and a name may both hold separators, so each line gets the longest id that it begins with.
std::map<std::string, std::string> find_named_ids(const Path& path, const std::vector<std::string>& ids,
                                                  const KeyOf& key_of) {
  std::map<std::string, std::string> names;
  for (const std::string& id : ids) names[key_of(id)];
  for (LineReader lines(path); lines.next();) {
    const std::string line = composed(std::string(lines.line()));
    for (size_t gap = line.find_last_of(kSeparators); gap != std::string::npos && gap > 0;
         gap = line.find_last_of(kSeparators, gap - 1)) {
      const auto found = names.find(key_of(unquoted(line.substr(0, gap))));
      const std::string name = unquoted(line.substr(gap));
      if (found == names.end() || name.empty()) continue;
      if (!found->second.empty() && found->second != name)
        bad_input("{}: the class '{}' already has the name '{}'", lines.where(), found->first, found->second);
      found->second = name;
      break;
    }
  }
  std::erase_if(names, [](const auto& named) { return named.second.empty(); });
  return names;
}

}  // namespace

std::vector<std::string> read_readable_names(const Path& path, const std::vector<std::string>& ids) {
  constexpr int64_t kMostBytes = 64 << 20;
  read_file(path, kMostBytes);
  const KeyOf key_of = keys_for(ids);
  const std::map<std::string, std::string> by_id = find_named_ids(path, ids, key_of);
  if (2 * by_id.size() < ids.size()) {
    std::vector<std::string> in_order = read_class_name_lines(path);
    if (in_order.size() == ids.size()) {
      note("names in order", path,
           fmt::format("its lines name the classes in order, so '{}' is called '{}'", ids.back(), in_order.back()));
      return in_order;
    }
    bad_input(
        "{} has {} names, but there are {} classes; give one name for each class in order, or begin each line with "
        "its class, as in '{} goldfish'",
        path.string(), in_order.size(), ids.size(), ids.front());
  }
  std::vector<std::string> names = ids;
  for (std::string& name : names) {
    if (const auto found = by_id.find(key_of(name)); found != by_id.end()) {
      name = found->second;
    } else {
      note_warning("class without a readable name", "class " + name,
                   fmt::format("{} has no line for it", path.string()));
    }
  }
  return names;
}

std::vector<std::string> read_readable_names(const Path& path, const Json& attributes) {
  std::vector<std::string> ids = attributes.value("class_names", Json::array());
  while (ids.size() < attributes.value("classes", size_t{0})) ids.push_back(std::to_string(ids.size()));
  if (ids.empty()) bad_input("{} names classes, but this data has no list of classes", path.string());
  return read_readable_names(path, ids);
}

}  // namespace lockstep
