#include "lib/families/classification/import/naming.h"

#include "lib/core/error.h"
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

}  // namespace lockstep::classification
