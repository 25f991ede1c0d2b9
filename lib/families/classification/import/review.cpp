#include <algorithm>

#include "lib/core/text.h"
#include "lib/data/bands.h"
#include "lib/families/classification/import/importers.h"
#include "lib/families/classification/records.h"

namespace lockstep::classification {
namespace {

Findings examine(const Description& description, const Record& record, const std::string& where) {
  Findings findings{{{record[1].integer(), 1}}};
  if (const Array& image = record[0]; image.shape.size() == 3) {
    findings.see_values(image, Depth::of(description).nodata);
    note_if_constant(image.bytes, size_of(image.type) * image.shape[2], record.size() > 2 ? record[2].text() : where);
  }
  return findings;
}

/// Such names are WordNet's ids, as in n01440764. They are true classes, even in a selection of one image for each.
bool are_imagenet_classes(const Classes& classes) {
  const auto is_id = [](const std::string& name) {
    return name.size() == 9 && name.starts_with('n') && name.find_first_not_of("0123456789", 1) == std::string::npos;
  };
  return !classes.names.empty() && std::ranges::all_of(classes.names, is_id);
}

void judge(const PackedSplit& split, Log& log) {
  const Classes classes = Classes::of(split.description);
  const std::map<int64_t, int64_t>& counts = split.findings.classes;
  if (holds_files(split.description)) log.info("  values: 8 bits, in JPEG or PNG files");
  log_class_counts("samples of each class", counts, classes.names, log);
  const int64_t present = std::ssize(counts);
  if (split.name != "train") return;  // A small validation split may well have one class, or one sample of each.
  constexpr int64_t kFewestToJudge = 4;
  if (present == 1 && split.samples > 1) {
    log.warn(
        "all samples of train have one class only; check the labels, or that SOURCE is the folder that holds the class "
        "folders");
  } else if (present == split.samples && present >= kFewestToJudge && !are_imagenet_classes(classes)) {
    log.warn(
        "train has a class for every sample, so the labels may be row numbers or file names; choose a table's column "
        "of labels with --columns, or put the images of a class into one folder");
  } else if (present < classes.count && classes.names.empty() && !counts.contains(0)) {
    log.warn(
        "train has no sample of class 0, and the model will have {} classes; class numbers count from 0, so "
        "renumber the labels, or list them as names in a file for --classes",
        classes.count);
  } else if (present < classes.count) {
    log.info("  train has no sample of {} of the {} classes", format_count(classes.count - present),
             format_count(classes.count));
  }
}

SamplePicture draw(const Description& description, const StoredSample& stored) {
  const Array image = stored.read("image");
  const std::vector<std::string> names = Classes::of(description).names;
  const int64_t label = stored.read("label").integer();
  const std::string caption = label < std::ssize(names) ? names[label] : fmt::format("class {}", label);
  return {holds_files(description) ? decode_image(image.bytes, 3) : draw_pixels(image, description),
          description.fields.size() > 2 ? fmt::format("{} ({})", caption, stored.read("name").text()) : caption};
}

}  // namespace

Review review() { return {examine, judge, draw}; }

}  // namespace lockstep::classification
