#pragma once

// How a data set stores the values of its images: in 8 bits, or at the full depth of 16-bit and floating-point sources.

#include <array>
#include <functional>

#include "lib/data/importer.h"

namespace lockstep {

/// The values that stand for black and for white.
using ValueRange = std::array<double, 2>;

struct Depth {
  DType type = DType::uint8;     ///< uint8, uint16, int16 or float32.
  std::optional<double> nodata;  ///< The stored integer that marks a missing value. In float32, NaN does.
  std::optional<ValueRange>
      range;                    ///< With uint8: deeper files were scaled from this range, and predict does the same.
  std::optional<double> white;  ///< At full depth: the value that 255 in an 8-bit image corresponds to, if one does.

  bool is_full() const { return type != DType::uint8; }
  /// The depth in which to read a file for a model that was trained on this depth.
  Depth to_predict() const { return is_full() ? Depth{.type = DType::float32, .white = white} : *this; }

  /// Sets the type of the field "image", and the attributes and the format version that this depth needs.
  Description applied_to(Description description) const;
  static Depth of(const Description& description);
  /// The depth of the training split that `request` adds to, if it has one of this family.
  static std::optional<Depth> of_packed(const ImportRequest& request, const std::string& family);
};

/// Throws an InputError unless a model that was trained on data of the depth `trained` can take the split `name`.
void check_same_scale(const Depth& depth, const Depth& trained, const std::string& name);

/// The name and help text of the flag --range.
std::pair<std::string, std::string> range_flag();
std::optional<ValueRange> given_range(const ImportRequest& request);

/// Maps a value to 0 to 255.
uint8_t to_level(double value, const ValueRange& range);

/// Writes `value` to element `index` of an array of this type. Throws an InputError if an integer type cannot hold it.
void store_value(double value, DType type, uint8_t* array, size_t index);

struct ImageFiles {
  Depth depth;
  int bands = 0;  ///< Of the first image that can be opened, as PixelReader delivers it.
  Path first;
};

/// Collective. Looks at the header of each file, and chooses the depth that holds all their values. 8-bit files among
/// deeper ones make the data set an 8-bit one, as does --range.
ImageFiles survey_image_files(int64_t count, const std::function<Path(int64_t)>& path_of, const ImportRequest& request,
                              const std::string& family);

}  // namespace lockstep
