#include "lib/families/segmentation/records.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lib/data/bands.h"
#include "lib/data/class_list.h"

namespace lockstep::segmentation {
namespace {

constexpr int64_t kLevels = 256;

Colour distinct_colour(int64_t label) {
  constexpr double kGoldenTurn = 0.381966;
  const double sixths = 6 * std::fmod(0.58 + kGoldenTurn * static_cast<double>(label), 1);
  const double high = label % 3 == 2 ? 150 : 255;
  const double chroma = high * (label % 3 == 1 ? 0.6 : 0.95);
  Colour colour{};
  for (int band = 0; band < 3; ++band) {
    const double angle = std::fmod(sixths + 5 - 2 * band, 6);
    colour[band] = static_cast<uint8_t>(high - chroma * std::clamp(std::min(angle, 4 - angle), 0.0, 1.0));
  }
  return colour;
}

/// The survey of 8-bit bands, whose counts are a histogram of each. A pixel is missing if all its bands are `nodata`.
Survey level_survey(int64_t bands, std::optional<double> nodata) {
  const auto count = [bands, nodata](const Record& record, std::span<int64_t> counts) {
    const std::span values(record[0].bytes);
    for (size_t pixel = 0; pixel < values.size(); pixel += bands) {
      if (nodata && std::ranges::count(values.subspan(pixel, bands), *nodata) == bands) continue;
      for (int64_t band = 0; band < bands; ++band) ++counts[band * kLevels + values[pixel + band]];
    }
  };
  const auto conclude = [](std::span<const int64_t> counts) {
    const double pixels = std::max(1.0, static_cast<double>(std::reduce(counts.begin(), counts.begin() + kLevels)));
    Json statistics;
    for (size_t start = 0; start < counts.size(); start += kLevels) {
      int64_t sum = 0;
      int64_t squares = 0;
      for (int64_t level = 0; level < kLevels; ++level) {
        sum += level * counts[start + level];
        squares += level * level * counts[start + level];
      }
      // Rounded, so that the content hash does not depend on how a compiler rounds the last bit.
      const double mean = static_cast<double>(sum) / pixels;
      statistics["band_mean"].push_back(std::round(1e4 * mean) / 1e4);
      statistics["band_std"].push_back(
          std::round(1e4 * std::sqrt(std::max(0.0, static_cast<double>(squares) / pixels - mean * mean))) / 1e4);
    }
    return statistics;
  };
  return {bands * kLevels, count, conclude};
}

/// `counts` is a histogram of the masks.
Json class_shares(std::span<const int64_t> counts, int64_t classes) {
  const auto labelled = static_cast<double>(std::reduce(counts.begin(), counts.begin() + kIgnored));
  const double pixels = labelled + static_cast<double>(counts[kIgnored]);
  Json statistics;
  for (int64_t label = 0; label < kMostClasses; ++label) {
    if (counts[label] > 0) classes = std::max(classes, label + 1);
  }
  statistics["class_shares"] = Json::array();
  for (int64_t label = 0; label < classes; ++label) {
    statistics["class_shares"].push_back(static_cast<double>(counts[label]) / std::max(labelled, 1.0));
  }
  statistics["ignored_share"] = (pixels - labelled) / pixels;
  return statistics;
}

}  // namespace

Classes Classes::of(const Description& description) {
  const Json& attributes = description.attributes;
  Classes classes{attributes.at("classes"), attributes.at("class_names")};
  if (classes.count == 0) classes.count = std::ssize(attributes.value("class_shares", Json::array()));
  for (const Json& text : attributes.at("class_colours"))
    classes.colours.push_back(parse_colour(text.get<std::string>()).value());
  return classes;
}

std::vector<Colour> Classes::palette(int64_t classes) const {
  std::vector<Colour> palette(classes);
  for (int64_t label = 0; label < classes; ++label)
    palette[label] = label < std::ssize(colours) ? colours[label] : distinct_colour(label);
  return palette;
}

std::string format_colour(Colour colour) { return fmt::format("#{:02X}{:02X}{:02X}", colour[0], colour[1], colour[2]); }

std::optional<Colour> parse_colour(std::string_view text) { return parse_hex_colour(text); }

Description describe(int bands, const Classes& classes) {
  constexpr int64_t kChunk = 256;
  std::vector<std::string> colours(classes.colours.size());
  std::ranges::transform(classes.colours, colours.begin(), format_colour);
  // Through text, so that a name that is not UTF-8 equals its stored form.
  return {kFamilyName,
          {{"image", DType::uint8, 3, {kChunk, kChunk, bands}},
           {"mask", DType::uint8, 2, {kChunk, kChunk}},
           {"name", DType::uint8, 1}},
          {{"bands", bands},
           {"classes", classes.count},
           {"class_names", parse_json_or_null(to_text(classes.names))},
           {"class_colours", colours}}};
}

Record make_record(Image image, Image mask, const std::string& name) {
  return make_record(
      Array{DType::uint8, {image.size.height, image.size.width, image.channels}, std::move(image.pixels)},
      std::move(mask), name);
}

Record make_record(Array image, Image mask, const std::string& name) {
  Record record;
  record.push_back(std::move(image));
  record.push_back({DType::uint8, {mask.size.height, mask.size.width}, std::move(mask.pixels)});
  record.push_back(Array::of_text(name));
  return record;
}

int bands_of(const Description& description) { return description.attributes.at("bands"); }

Survey make_survey(int bands, int64_t classes, const Depth& depth) {
  const Survey of_bands = depth.is_full() ? band_survey(bands, depth) : level_survey(bands, depth.nodata);
  const auto count = [of_bands](const Record& record, std::span<int64_t> counts) {
    for (const uint8_t label : record[1].bytes) ++counts[label];
    of_bands.count(record, counts.subspan(kLevels));
  };
  const auto conclude = [of_bands, classes](std::span<const int64_t> totals) {
    Json statistics = of_bands.conclude(totals.subspan(kLevels));
    statistics.update(class_shares(totals, classes));
    return statistics;
  };
  return {kLevels + of_bands.counts, count, conclude};
}

}  // namespace lockstep::segmentation
