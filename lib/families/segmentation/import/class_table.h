#pragma once

#include <map>
#include <string>

#include "lib/families/segmentation/records.h"

namespace lockstep::segmentation {

/// What the values or colours of a user's masks mean.
struct ClassTable {
  Classes classes;
  /// These map a mask's value or colour to a class, or to kIgnored.
  std::map<int64_t, uint8_t> by_value;
  std::map<Colour, uint8_t> by_colour;
  /// The advice that ends the error about a value or colour that is in neither map.
  std::string advice;

  enum class Encoding {
    plain,
    black_and_white,   ///< Levels from 128 on count as 255, and all others as 0.
    in_alpha,          ///< The same for the alpha channel.
    classes_in_alpha,  ///< The alpha channel has the values that a grey mask would have.
  };
  Encoding encoding = Encoding::plain;

  /// Builds the table from the flags --classes and --ignore, which docs/segmentation.md describes.
  static ClassTable from(const ImportRequest& request);
  /// Does the same with `given` in the place of the flag --classes.
  static ClassTable from(const ImportRequest& request, const std::optional<std::string>& given);

  /// Whether a mask's declared nodata value is left out. It is not if the user's table names it, or if it is the black
  /// of black-and-white masks.
  bool ignores_nodata(double value) const;

  /// Returns the class of each pixel. Errors are
  /// InputErrors without the file's name.
  Image read_mask(RasterReader& mask) const;
};

}  // namespace lockstep::segmentation
