#include "lib/data/cloud_files.h"
#include "lib/families/points/import/sources.h"
#include "lib/imaging/cloud_picture.h"

namespace lockstep::points {
namespace {

Findings examine(const Description& description, const Record& record, const std::string& /*where*/) {
  Findings findings{{{record[description.field_index("category")].integer(), 1}}};
  for (const char* field : {"input", "target"}) findings.see_values(record[description.field_index(field)]);
  return findings;
}

void judge(const PackedSplit& split, Log& log) {
  const std::vector<std::string> names = split.description.attributes.at("class_names");
  if (names.size() > 1) log_class_counts("samples of each category", split.findings.classes, names, log);
}

SamplePicture draw(const Description& /*description*/, const StoredSample& stored) {
  return {draw_clouds({as_points(read_view(stored, 0)), as_points(read_target(stored))}),
          stored.read("name").text() + ": input, target"};
}

}  // namespace

Review review() { return {examine, judge, draw}; }

}  // namespace lockstep::points
