#include "lib/families/segmentation/import/review.h"

#include <fmt/ranges.h>

#include <numeric>

#include "lib/data/bands.h"
#include "lib/families/segmentation/records.h"

namespace lockstep::segmentation {
namespace {

// The findings' only "class" counts the masks that have 255, and otherwise only 0.
constexpr int64_t kBlackAndWhite = kIgnored;

Findings examine(const Description& description, const Record& record, const std::string& /*where*/) {
  const Array& image = record[0];
  note_if_constant(image.bytes, size_of(image.type) * image.shape[2], record[2].text());
  Findings findings;
  findings.see_values(image, Depth::of(description).nodata);
  const std::vector<uint8_t>& mask = record[1].bytes;
  const bool has_no_other = std::ranges::all_of(mask, [](uint8_t label) { return label == 0 || label == kIgnored; });
  findings.classes[kBlackAndWhite] = has_no_other && std::ranges::count(mask, kIgnored) > 0 ? 1 : 0;
  return findings;
}

/// Blurred edges make many classes, nearly all of which are rare.
bool looks_smoothed(std::vector<double> shares, size_t present) {
  constexpr size_t kMany = 32;
  constexpr int kFewTrueClasses = 6;
  if (present <= kMany) return false;
  std::ranges::sort(shares, std::greater());
  return std::reduce(shares.begin(), shares.begin() + kFewTrueClasses) > 0.8;
}

void judge(const PackedSplit& split, Log& log) {
  const Json& attributes = split.description.attributes;
  const std::vector<double> shares = attributes.at("class_shares");
  std::vector<int64_t> present;
  for (int64_t label = 0; label < std::ssize(shares); ++label) {
    if (shares[label] > 0) present.push_back(label);
  }
  const bool are_counted = attributes.at("classes") == 0;  // The masks' values decided the number of classes.
  if (present.size() < 2) {
    log.warn(
        "the masks of {} have {}, and {:.0f}% of their pixels are ignored; if the value 255 or a nodata value is a "
        "class, list it in a table for --classes, as in 'road,255'",
        split.name, present.empty() ? "no class" : "one class only",
        100 * attributes.at("ignored_share").get<double>());
  } else if (const int64_t masks = split.findings.classes.at(kBlackAndWhite);
             present == std::vector<int64_t>{0, 1} && 10 * masks >= split.samples) {
    log.warn(
        "of the masks of {}, {} have only 0 and the ignored 255, and others have the class 1; if 255 means that class, "
        "save all masks with the same values",
        split.name, masks);
  } else if (are_counted && looks_smoothed(shares, present.size())) {
    log.warn(
        "the masks of {} have {} values, most of them rare, so their edges may have been smoothed; resize masks with "
        "nearest-neighbour interpolation, or pass --classes {} if these are classes",
        split.name, present.size(), shares.size());
  } else if (are_counted && shares.size() > 16 && 4 * present.size() < shares.size()) {
    log.warn(
        "the masks of {} have only the values {}{}, which makes {} classes; if these are grey levels, list each in a "
        "table for --classes, as in 'road,{}'",
        split.name, fmt::join(present, ", "), attributes.at("ignored_share") > 0 ? " and the ignored 255" : "",
        shares.size(), present.back());
  }
}

/// The image, and beside it the image under the colours of its classes. Ignored pixels keep their own colour.
SamplePicture draw(const Description& description, const StoredSample& stored) {
  constexpr int64_t kLongestSide = 4096;
  const Shape shape = stored.shape("image");
  const Shape size{std::min(shape[0], kLongestSide), std::min(shape[1], kLongestSide)};
  const Image image = draw_pixels(stored.read_box("image", {0, 0, 0}, {size[0], size[1], shape[2]}), description);
  const std::vector<uint8_t> labels = stored.read_box("mask", {0, 0}, size).bytes;
  const Classes classes = Classes::of(description);
  const std::vector<Colour> palette = classes.palette(kMostClasses);

  Image both({2 * image.size.width, image.size.height}, 3);
  std::vector<bool> is_present(kIgnored + 1);
  for (int y = 0; y < image.size.height; ++y) {
    uint8_t* const overlay = std::copy_n(image.row(y), image.row_bytes(), both.row(y));
    for (size_t i = 0; i < image.row_bytes(); ++i) {
      const uint8_t label = labels[y * size[1] + i / 3];
      is_present[label] = true;
      overlay[i] = label == kIgnored ? image.row(y)[i] : (image.row(y)[i] + palette[label][i % 3]) / 2;
    }
  }
  std::vector<std::string> names;
  for (int64_t label = 0; label < kMostClasses; ++label) {
    if (is_present[label]) names.push_back(classes.name_of(label));
  }
  return {both, fmt::format("{}: {}", stored.read("name").text(), fmt::join(names, ", "))};
}

}  // namespace

Review review() { return {examine, judge, draw}; }

}  // namespace lockstep::segmentation
