#include "lib/data/depth.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/data/pixel_reader.h"
#include "lib/formats/line_reader.h"

namespace lockstep {
namespace {

/// What decides how a file's values can be stored.
struct Kind {
  SampleType type = SampleType::uint8;
  std::optional<double> nodata;
  bool is_png = false;

  bool operator<(const Kind& other) const {
    return std::tie(type, nodata, is_png) < std::tie(other.type, other.nodata, other.is_png);
  }
};

bool is_named_like_a_jpeg(const Path& path) { return to_lower(path.extension().string()).starts_with(".jp"); }

/// A file that cannot be opened has no kind. Its fault is reported when it is converted.
std::optional<Kind> kind_of(const Path& path) try {
  if (is_named_like_a_jpeg(path)) return Kind{};
  const RasterInfo info = open_raster(path)->info();
  if (!info.palette.empty()) return Kind{};
  return Kind{info.type, info.nodata && std::isfinite(*info.nodata) ? info.nodata : std::nullopt,
              info.format == RasterFormat::png};
} catch (const InputError&) {
  return std::nullopt;
}

std::set<Kind> survey_kinds(int64_t count, const std::function<Path(int64_t)>& path_of, const ImportRequest& request) {
  constexpr int64_t kFilesAtOnce = 64;
  const auto of_block = [&](int64_t block) {
    std::set<Kind> kinds;
    for (int64_t i = block * kFilesAtOnce; i < std::min(count, (block + 1) * kFilesAtOnce); ++i) {
      if (const auto kind = kind_of(path_of(i))) kinds.insert(*kind);
    }
    Json listed = Json::array();
    for (const Kind& kind : kinds)
      listed.push_back(
          {{"type", kind.type}, {"nodata", kind.nodata ? Json(*kind.nodata) : Json()}, {"is_png", kind.is_png}});
    return listed;
  };
  std::set<Kind> kinds;
  for (const Json& listed : request.survey(divide_up(count, kFilesAtOnce), 0, of_block)) {
    for (const Json& kind : listed)
      kinds.insert({kind["type"], kind["nodata"].is_null() ? std::nullopt : std::optional<double>(kind["nodata"]),
                    kind["is_png"]});
  }
  return kinds;
}

Depth depth_for(const std::set<Kind>& kinds, const std::optional<ValueRange>& range) {
  const auto is_shallow = [](const Kind& kind) { return kind.type == SampleType::uint8; };
  if (range && std::ranges::all_of(kinds, is_shallow))
    bad_input("--range scales images of more than 8 bits, but these all have 8; leave it out");
  if (range || kinds.empty() || std::ranges::any_of(kinds, is_shallow)) {
    const auto with_nodata = std::ranges::find_if(kinds, [](const Kind& kind) { return kind.nodata.has_value(); });
    if (with_nodata == kinds.end()) return {.range = range};
    return {.nodata = is_shallow(*with_nodata) ? with_nodata->nodata : 0, .range = range};
  }
  const Kind& first = *kinds.begin();
  const bool are_alike = std::ranges::all_of(
      kinds, [&](const Kind& kind) { return kind.type == first.type && kind.nodata == first.nodata; });
  Depth depth{DType::float32};
  if (are_alike && first.type == SampleType::uint16) depth = {DType::uint16, first.nodata};
  if (are_alike && first.type == SampleType::int16) depth = {DType::int16, first.nodata};
  if (std::ranges::all_of(kinds, &Kind::is_png)) depth.white = UINT16_MAX;
  return depth;
}

template <class Value>
void store_as(double value, DType type, uint8_t* array, size_t index) {
  if (std::is_integral_v<Value> && !(value >= std::numeric_limits<Value>::lowest() &&
                                     value <= std::numeric_limits<Value>::max() && value == std::floor(value)))
    bad_input("it has the value {}, but the training split holds {}; pack all splits again with one command", value,
              name_of(type));
  const auto stored = static_cast<Value>(value);
  std::memcpy(array + index * sizeof(Value), &stored, sizeof(Value));
}

}  // namespace

Description Depth::applied_to(Description description) const {
  description.fields[description.field_index("image")].type = type;
  if (nodata) description.attributes["nodata"] = *nodata;
  if (range) description.attributes["range"] = *range;
  if (white) description.attributes["white"] = *white;
  if (is_full()) description.version = 2;
  return description;
}

Depth Depth::of(const Description& description) {
  const Json& attributes = description.attributes;
  Depth depth;
  if (const auto image = std::ranges::find(description.fields, "image", &Field::name);
      image != description.fields.end())
    depth.type = image->type;
  if (attributes.contains("nodata")) depth.nodata = attributes["nodata"].get<double>();
  if (attributes.contains("range")) depth.range = attributes["range"].get<ValueRange>();
  if (attributes.contains("white")) depth.white = attributes["white"].get<double>();
  return depth;
}

std::optional<Depth> Depth::of_packed(const ImportRequest& request, const std::string& family) {
  return request.packed_train && request.packed_train->family == family ? std::optional(of(*request.packed_train))
                                                                        : std::nullopt;
}

void check_same_scale(const Depth& depth, const Depth& trained, const std::string& name) {
  if (depth.is_full() != trained.is_full()) {
    bad_input(
        "{} holds images of {}, but the training data holds {}; add the split to the training data's folder with "
        "trainer pack --split, which keeps its depth, or pack both with --range",
        name, name_of(depth.type), name_of(trained.type));
  }
}

std::pair<std::string, std::string> range_flag() {
  return {"range",
          "BLACK,WHITE: scale the images to 8 bits, so that these values become 0 and 255 (default: keep 16-bit and "
          "floating-point images at their full depth)"};
}

std::optional<ValueRange> given_range(const ImportRequest& request) {
  const auto given = request.option("range");
  if (!given) return std::nullopt;
  const std::vector<std::string> ends = split_fields(*given, ',');
  const ValueRange range{parse_real(ends.front()).value_or(NAN), parse_real(ends.back()).value_or(NAN)};
  if (ends.size() != 2 || !(range[0] < range[1]))
    bad_input("--range is '{}', but must be two increasing numbers, such as 0,4095", *given);
  return range;
}

uint8_t to_level(double value, const ValueRange& range) {
  return static_cast<uint8_t>(std::lrint(255 * std::clamp((value - range[0]) / (range[1] - range[0]), 0.0, 1.0)));
}

void store_value(double value, DType type, uint8_t* array, size_t index) {
  if (type == DType::uint8) return store_as<uint8_t>(value, type, array, index);
  if (type == DType::uint16) return store_as<uint16_t>(value, type, array, index);
  if (type == DType::int16) return store_as<int16_t>(value, type, array, index);
  store_as<float>(value, type, array, index);
}

ImageFiles survey_image_files(int64_t count, const std::function<Path(int64_t)>& path_of, const ImportRequest& request,
                              const std::string& family) {
  const std::optional<ValueRange> range = given_range(request);
  const std::optional<Depth> packed = Depth::of_packed(request, family);
  if (packed && range && packed->is_full())
    bad_input("--range scales to 8 bits, but the training split holds {}; leave it out, or choose another -o",
              name_of(packed->type));
  ImageFiles files{packed ? *packed : depth_for(survey_kinds(count, path_of, request), range)};
  if (range) files.depth.range = range;
  for (int64_t i = 0; i < count && files.bands == 0; ++i) {
    try {
      files.first = path_of(i);
      files.bands = PixelReader(open_raster(files.first), files.depth, files.first).info().bands;
    } catch (const InputError& error) {
      if (i + 1 == count) bad_input("{}: {}", files.first.string(), error.what());
    }
  }
  return files;
}

}  // namespace lockstep
