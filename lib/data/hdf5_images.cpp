#include "lib/data/hdf5_images.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "lib/core/error.h"
#include "lib/core/hash.h"
#include "lib/core/text.h"
#include "lib/data/naming.h"
#include "lib/data/split_sources.h"

namespace lockstep {
namespace {

std::string without_root(const std::string& name) { return name.substr(name.starts_with('/') ? 1 : 0); }

/// Whether a value is one of 256 even levels from 0 to `white`, within the rounding of float32.
bool is_a_level(double value, double white) {
  return std::abs(255 * value / white - std::nearbyint(255 * value / white)) < 1e-4;
}

}  // namespace

std::map<std::string, std::string> hdf5_image_flags() {
  return {{"images", "Name of the HDF5 array that holds the images (default: images)"},
          {"layout", "Axis order of the HDF5 image array, nhwc or nchw (default: inferred from the array's shape)"},
          range_flag()};
}

std::map<std::string, Path> find_hdf5_splits(const Path& source) {
  SplitSources files = find_split_files(source, {".h5", ".hdf5"});
  if (files.empty()) bad_input("{} has no train.h5, val.h5 or test.h5; name one HDF5 file as SOURCE", source.string());
  return files;
}

struct Hdf5Images::Values {
  double least = 0;
  double most = 0;
  bool are_whole = true;
  bool are_levels_to_1 = true;
  bool are_levels_to_65535 = true;

  NLOHMANN_DEFINE_TYPE_INTRUSIVE(Values, least, most, are_whole, are_levels_to_1, are_levels_to_65535)

  void add(const Values& other) {
    *this = {std::min(least, other.least), std::max(most, other.most), are_whole && other.are_whole,
             are_levels_to_1 && other.are_levels_to_1, are_levels_to_65535 && other.are_levels_to_65535};
  }

  /// The value of white in the usual scales of 0 to 1, 255 and 65535, if the values clearly use one of those.
  std::optional<double> usual_white() const {
    constexpr double kLeastFill = 0.25;  // Scaling 12-bit data as if it had 16 bits would keep only 4 of its bits.
    if (least < 0 || most > UINT16_MAX) return std::nullopt;
    if (most <= 1) return 1;
    const double white = most <= 255 ? 255 : UINT16_MAX;
    return most >= kLeastFill * white || (are_whole && white == 255) ? std::optional(white) : std::nullopt;
  }
};

Hdf5Images::Hdf5Images(const Path& path, const ImportRequest& request)
    : path_(path),
      file_(std::make_shared<UserHdf5File>(path)),
      name_(without_root(request.option("images").value_or("images"))) {
  find_layout(request);
}

Hdf5Images::Hdf5Images(const Path& path, const ImportRequest& request, const Hdf5Images* like)
    : Hdf5Images(path, request) {
  if (const auto range = given_range(request)) {
    range_ = *range;
  } else if (like == nullptr) {
    Values values;
    survey_values(request, values);
    choose_range(values, request.log);
  }
  take_depth_of(like != nullptr ? *like : *this, request);
}

std::map<std::string, Hdf5Images> Hdf5Images::of_splits(const ImportRequest& request, const std::string& family) {
  std::map<std::string, Hdf5Images> splits;
  for (const auto& [split, path] : find_hdf5_splits(request.source)) splits.emplace(split, Hdf5Images(path, request));
  Hdf5Images& first = splits.begin()->second;
  const std::optional<Depth> packed = Depth::of_packed(request, family);
  if (const auto range = given_range(request)) {
    first.range_ = *range;
  } else if (packed && packed->is_full()) {
    first.depth_ = *packed;
  } else {
    Values values;
    for (const auto& [split, images] : splits) images.survey_values(request, values);
    packed ? first.choose_range(values, request.log) : first.choose_depth(values, request.log);
  }
  for (auto& [split, images] : splits) images.take_depth_of(first, request);
  return splits;
}

void Hdf5Images::take_depth_of(const Hdf5Images& other, const ImportRequest& request) {
  if (channels_ != other.channels_)
    bad_input("{} has {} channels, but {} has {}", path_.string(), channels_, other.path_.string(), other.channels_);
  depth_ = other.depth_;
  range_ = other.range_;
  stamp_ = make_key(stamp_file(path_), hash_text(fmt::format("{} {} {}", request.options, range_[0], range_[1])));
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

void Hdf5Images::survey_values(const ImportRequest& request, Values& values) const {
  constexpr int64_t kValuesAtOnce = 1 << 22;
  const int64_t each = divide_up(kValuesAtOnce, int64_t{size_.width} * size_.height * channels_);
  const auto of_block = [&](int64_t block) {
    Values found;
    for (const double value : file_->read(name_, block * each, std::min(each, count_ - block * each))) {
      if (!std::isfinite(value)) continue;
      found = {std::min(found.least, value), std::max(found.most, value), found.are_whole && value == std::floor(value),
               found.are_levels_to_1 && value <= 1 && is_a_level(value, 1),
               found.are_levels_to_65535 && is_a_level(value, UINT16_MAX)};
    }
    return Json(nlohmann::json(found));  // Before version 3.12, the library's macro knows only its default type.
  };
  for (const Json& found : request.survey(divide_up(count_, each), 8 * kValuesAtOnce, of_block)) values.add(found);
}

void Hdf5Images::choose_range(const Values& values, Log& log) {
  const std::optional<double> white = values.usual_white();
  if (!white) {
    bad_input(
        "{0}: '{1}' has values from {2} to {3}, but the data set's images have 8 bits; give the values of black and "
        "white, as in --range={2},{3}",
        path_.string(), name_, values.least, values.most);
  }
  range_ = {0, *white};
  if (*white != 255) log.info("{}: the values 0 to {} of '{}' are stored in 8 bits", path_.string(), *white, name_);
}

void Hdf5Images::choose_depth(const Values& values, Log& log) {
  const std::optional<double> white = values.usual_white();
  if ((white == 1 && values.are_levels_to_1) || (white == 255 && values.are_whole) ||
      (white == UINT16_MAX && values.are_levels_to_65535))
    return choose_range(values, log);
  const auto fit = [&](double least, double most) {
    return values.are_whole && values.least >= least && values.most <= most;
  };
  depth_ = {.type = fit(0, UINT16_MAX) ? DType::uint16 : (fit(INT16_MIN, INT16_MAX) ? DType::int16 : DType::float32),
            .white = white};
}

std::string Hdf5Images::where(int64_t item) const { return fmt::format("{}: {}[{}]", path_.string(), name_, item); }

Array Hdf5Images::read_array(int64_t item) const {
  const std::vector<double> values = file_->read(name_, item, 1);
  Array image = Array::zeros(depth_.type, {size_.height, size_.width, channels_});
  const size_t pixels = values.size() / channels_;
  with_context(where(item), [&] {
    for (size_t i = 0; i < values.size(); ++i) {
      if (!std::isfinite(static_cast<float>(values[i]))) bad_input("it has a value that is not finite");
      const size_t place = has_channels_first_ ? i % pixels * channels_ + i / pixels : i;
      if (depth_.is_full()) {
        store_value(values[i], depth_.type, image.bytes.data(), place);
      } else {
        image.bytes[place] = to_level(values[i], range_);
      }
    }
  });
  return image;
}

Image Hdf5Images::read(int64_t item) const {
  Image image(size_, channels_);
  image.pixels = read_array(item).bytes;
  return image;
}

Hdf5Companion Hdf5Images::open_companion(const ImportRequest& request, const std::string& flag,
                                         const std::string& usual) const {
  const std::string given = request.option(flag).value_or(usual);
  Hdf5Companion companion{file_, without_root(given)};
  Path path = path_;
  const size_t colon = is_regular_file(Path(given)) ? std::string::npos : given.rfind(':');
  if (const Path other = given.substr(0, colon);
      is_regular_file(other) && std::ranges::count(file_->names(), companion.name) == 0) {
    if (is_directory(request.source))
      bad_input("--{} names a second file, so SOURCE must be one file too; pack each split with its own command", flag);
    path = other;
    companion = {.file = std::make_shared<UserHdf5File>(path), .name = usual, .stamp = stamp_file(path)};
    if (const auto names = companion.file->names(); names.size() == 1) companion.name = names.front();
    if (colon != std::string::npos) companion.name = without_root(given.substr(colon + 1));
  }
  companion.where = fmt::format("{}: '{}'", path.string(), companion.name);
  companion.shape = companion.file->shape(companion.name);
  if (companion.shape == Shape{1, count_}) companion.shape = {count_};  // MATLAB stores a vector as one row.
  if (companion.shape.empty() || companion.shape[0] != count_)
    bad_input("{} has the shape {}, but '{}' has {}", companion.where, companion.shape, name_,
              format_count(count_, "image"));
  companion.shape.erase(std::remove(companion.shape.begin() + 1, companion.shape.end(), 1), companion.shape.end());
  return companion;
}

std::string Hdf5Images::companion(const ImportRequest& request, const std::string& flag,
                                  const std::string& usual) const {
  return open_companion(request, flag, usual).name;
}

}  // namespace lockstep
