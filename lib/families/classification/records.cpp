#include "lib/families/classification/records.h"

namespace lockstep::classification {
namespace {

Json attributes(int64_t channels, const Classes& classes) {
  // Through text, so that a name that is not UTF-8 equals its stored form.
  return {
      {"channels", channels}, {"classes", classes.count}, {"class_names", parse_json_or_null(to_text(classes.names))}};
}

}  // namespace

Classes Classes::of(const Description& description) {
  return {description.attributes.at("classes"), description.attributes.at("class_names")};
}

Description describe_pixels(int64_t channels, const Classes& classes) {
  return {kFamilyName, {{"image", DType::uint8, 3}, {"label", DType::int64, 0}}, attributes(channels, classes)};
}

Description describe_files(const Classes& classes) {
  return {kFamilyName,
          {{"image", DType::uint8, 1}, {"label", DType::int64, 0}, {"name", DType::uint8, 1}},
          attributes(3, classes)};
}

Description describe_deep_files(int64_t bands, const Classes& classes, const Depth& depth) {
  Description description = describe_pixels(bands == 1 ? 3 : bands, classes);
  description.fields.push_back({"name", DType::uint8, 1});
  return depth.applied_to(description);
}

bool holds_files(const Description& description) {
  return description.fields[description.field_index("image")].dimensions == 1;
}

int64_t channels_of(const Description& description) { return description.attributes.at("channels"); }

}  // namespace lockstep::classification
