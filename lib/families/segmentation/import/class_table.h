#pragma once

#include <map>
#include <string>

#include "lib/families/segmentation/records.h"

namespace lockstep::segmentation {

/// What the values or colours of a user's masks mean.
struct ClassTable {
  Classes classes;
  /// To a class, or to kIgnored.
  std::map<int64_t, uint8_t> by_value;
  std::map<Colour, uint8_t> by_colour;
  /// Follows the message about a value or colour that is in neither.
  std::string advice;

  /// From the flags --classes and --ignore, which docs/segmentation.md describes.
  static ClassTable from(const ImportRequest& request);

  /// The class of each pixel. Errors are InputErrors without the file's name.
  Image read_mask(RasterReader& mask) const;
};

}  // namespace lockstep::segmentation
