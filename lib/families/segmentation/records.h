#pragma once

// How segmentation data is stored: "image", [H, W, bands] of some Depth, and "mask", uint8 [H, W], both in chunks so
// that a crop reads only the chunks that it covers; and "name".

#include <string>
#include <vector>

#include "data_hdf5/record.h"
#include "lib/data/depth.h"
#include "lib/data/importer.h"
#include "lib/formats/raster.h"
#include "lib/ops/upsampled_loss.h"

namespace lockstep::segmentation {

constexpr const char* kFamilyName = "segmentation";
constexpr uint8_t kIgnored = ops::kIgnoredLabel;
constexpr int kMostClasses = kIgnored;

struct Classes {
  int64_t count = 0;               ///< While packing, 0 means that the masks' values decide the count.
  std::vector<std::string> names;  ///< Empty if the source has only numbers.
  std::vector<Colour> colours;     ///< Empty unless the source gives colours.

  static Classes of(const Description& description);

  /// Returns a colour for each of `classes`: the source's colours, or else colours that are easy to tell apart.
  std::vector<Colour> palette(int64_t classes) const;
  std::string name_of(int64_t label) const {
    return label < std::ssize(names) ? names[label] : fmt::format("class {}", label);
  }
};

/// Converts a colour to text such as "#3C1098", and back.
std::string format_colour(Colour colour);
std::optional<Colour> parse_colour(std::string_view text);

Description describe(int bands, const Classes& classes);
Record make_record(Image image, Image mask, const std::string& name);
Record make_record(Array image, Image mask, const std::string& name);
int bands_of(const Description& description);

/// The survey that computes the attributes "band_mean", "band_std", "class_shares" (of the pixels that are not ignored)
/// and "ignored_share".
Survey make_survey(int bands, int64_t classes, const Depth& depth);
inline Survey make_survey(int bands, int64_t classes) { return make_survey(bands, classes, {}); }

}  // namespace lockstep::segmentation
