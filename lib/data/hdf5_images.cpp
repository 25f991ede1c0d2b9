#include "lib/data/hdf5_images.h"

#include <fmt/ranges.h>

#include <cmath>

#include "lib/core/error.h"
#include "lib/core/hash.h"
#include "lib/core/text.h"
#include "lib/data/naming.h"
#include "lib/data/split_sources.h"
#include "lib/formats/line_reader.h"

namespace lockstep {
namespace {

std::string array_named(const ImportRequest& request, const std::string& flag, const std::string& usual) {
  const std::string name = request.option(flag).value_or(usual);
  return name.substr(name.starts_with('/') ? 1 : 0);
}

}  // namespace

std::map<std::string, std::string> hdf5_image_flags() {
  return {{"images", "Name of the HDF5 array that holds the images (default: images)"},
          {"layout", "Axis order of the HDF5 image array, nhwc or nchw (default: inferred from the array's shape)"},
          {"range",
           "BLACK,WHITE: the values of the HDF5 image array that become 0 and 255 (default: 0 and the first of 1, 255 "
           "or 65535 that covers the data)"}};
}

std::map<std::string, Path> find_hdf5_splits(const Path& source) {
  SplitSources files = find_split_files(source, {".h5", ".hdf5"});
  if (files.empty()) bad_input("{} has no train.h5, val.h5 or test.h5; name one HDF5 file as SOURCE", source.string());
  return files;
}

Hdf5Images::Hdf5Images(const Path& path, const ImportRequest& request, const Hdf5Images* like)
    : path_(path), file_(std::make_shared<UserHdf5File>(path)), name_(array_named(request, "images", "images")) {
  find_layout(request);
  if (like != nullptr) {
    std::tie(black_, white_) = std::tie(like->black_, like->white_);
    if (channels_ != like->channels_)
      bad_input("{} has {} channels, but {} has {}", path.string(), channels_, like->path_.string(), like->channels_);
  } else {
    find_range(request);
  }
  stamp_ = make_key(stamp_file(path), hash_text(fmt::format("{} {} {}", request.options, black_, white_)));
}

void Hdf5Images::find_layout(const ImportRequest& request) {
  constexpr int64_t kMostChannels = 16;
  Shape shape = file_->shape(name_);
  const std::string what = fmt::format("{}: '{}' has the shape {}", path_.string(), name_, shape);
  if (shape.size() == 3) shape.push_back(1);
  if (shape.size() != 4 || std::ranges::count(shape, 0) != 0)
    bad_input("{}, but images are [N, H, W], [N, H, W, C] or [N, C, H, W]", what);
  const std::string layout = to_lower(request.option("layout").value_or(""));
  if (!layout.empty() && layout != "nhwc" && layout != "nchw")
    bad_input("--layout is '{}', but must be nhwc or nchw", layout);
  if (layout.empty() && shape[3] > 1 && std::min(shape[1], shape[3]) * 2 > std::max(shape[1], shape[3]))
    bad_input("{}, so the channel axis is ambiguous; pass --layout nhwc or nchw", what);
  has_channels_first_ = layout.empty() ? shape[1] < shape[3] : layout == "nchw";
  if (has_channels_first_) shape = {shape[0], shape[2], shape[3], shape[1]};
  if (shape[3] > kMostChannels || static_cast<double>(shape[1]) * static_cast<double>(shape[2]) > kMaxImagePixels)
    bad_input("{}, over the limit of {} channels or {} pixels", what, kMostChannels, kMaxImagePixels);
  count_ = shape[0];
  size_ = {static_cast<int>(shape[2]), static_cast<int>(shape[1])};
  channels_ = static_cast<int>(shape[3]);
}

void Hdf5Images::find_range(const ImportRequest& request) {
  if (const auto given = request.option("range")) {
    const std::vector<std::string> ends = split_fields(*given, ',');
    black_ = parse_real(ends[0]).value_or(NAN);
    white_ = parse_real(ends.back()).value_or(NAN);
    if (ends.size() != 2 || !(black_ < white_))
      bad_input("--range is '{}', but must be two increasing numbers, such as 0,4095", *given);
    return;
  }
  constexpr int64_t kValuesAtOnce = 1 << 22;
  const int64_t each = divide_up(kValuesAtOnce, int64_t{size_.width} * size_.height * channels_);
  double least = 0;
  double most = 0;
  const auto widen = [](double value, double& low, double& high) {
    if (std::isfinite(value)) std::tie(low, high) = std::pair(std::min(low, value), std::max(high, value));
  };
  for (const Json& ends : request.survey(divide_up(count_, each), 8 * kValuesAtOnce, [&](int64_t block) {
         std::array<double, 2> found{};
         for (const double value : file_->read(name_, block * each, std::min(each, count_ - block * each)))
           widen(value, found[0], found[1]);
         return Json(found);
       })) {
    for (const double end : ends) widen(end, least, most);
  }
  white_ = most <= 1 ? 1 : (most <= 255 ? 255 : 65535);
  // Scaling 12-bit data as if it had 16 bits would keep only 4 of its bits.
  if (least < 0 || most > white_ || (white_ > 255 && most < 1 << 14)) {
    bad_input("{}: '{}' has values from {} to {}; give the values of black and white, as in --range={},{}",
              path_.string(), name_, least, most, least, most);
  }
  if (white_ != 255)
    request.log.info("{}: the values 0 to {} of '{}' are stored in 8 bits", path_.string(), white_, name_);
}

std::string Hdf5Images::where(int64_t item) const { return fmt::format("{}: {}[{}]", path_.string(), name_, item); }

Image Hdf5Images::read(int64_t item) const {
  const std::vector<double> values = file_->read(name_, item, 1);
  Image image(size_, channels_);
  const size_t pixels = values.size() / channels_;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i])) bad_input("{} has a value that is not finite", where(item));
    image.pixels[has_channels_first_ ? i % pixels * channels_ + i / pixels : i] =
        static_cast<uint8_t>(std::lrint(255 * std::clamp((values[i] - black_) / (white_ - black_), 0.0, 1.0)));
  }
  return image;
}

std::string Hdf5Images::companion(const ImportRequest& request, const std::string& flag,
                                  const std::string& usual) const {
  const std::string name = array_named(request, flag, usual);
  if (const Shape shape = file_->shape(name); shape.empty() || shape[0] != count_)
    bad_input("{}: '{}' has the shape {}, but '{}' has {}", path_.string(), name, shape, name_,
              format_count(count_, "image"));
  return name;
}

}  // namespace lockstep
