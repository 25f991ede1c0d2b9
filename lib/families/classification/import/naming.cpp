#include "lib/families/classification/import/naming.h"

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/formats/line_reader.h"

namespace lockstep::classification {

std::vector<std::string> read_class_names(const Path& path) {
  std::vector<std::string> names;
  for (LineReader lines(path); lines.next();) names.emplace_back(lines.line());
  return names;
}

std::optional<Classes> given_classes(const ImportRequest& request) {
  const std::optional<std::string> option = request.option("classes");
  if (!option) {
    const bool adds = request.packed_train && request.packed_train->family == kFamilyName;
    return adds ? std::optional(Classes::of(*request.packed_train)) : std::nullopt;
  }
  Classes classes;
  if (const auto count = parse_integer(*option)) {
    classes.count = *count;
  } else {
    classes.names = read_class_names(*option);
    classes.count = std::ssize(classes.names);
  }
  if (classes.count < 1 || classes.count > kMostClasses) {
    bad_input("--classes {} gives {} classes, but there must be from 1 to {}", *option, classes.count, kMostClasses);
  }
  return classes;
}

void check_label(int64_t label, const std::optional<Classes>& classes, const std::string& where) {
  const int64_t count = classes ? classes->count : kMostClasses;
  if (label < 0 || label >= count)
    bad_input("{}: the label {} is out of range; classes are numbered 0 to {}", where, label, count - 1);
}

}  // namespace lockstep::classification
