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

  /// Builds the table from the flags --classes and --ignore, which docs/segmentation.md describes.
  static ClassTable from(const ImportRequest& request);

  /// Returns the class of each pixel. Errors are InputErrors without the file's name.
  Image read_mask(RasterReader& mask) const;
};

}  // namespace lockstep::segmentation
