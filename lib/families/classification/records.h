#pragma once

// How classification data is stored. The fields are "image", "label" and, for files, "name".

#include <cstdint>
#include <string>
#include <vector>

#include "data_hdf5/record.h"
#include "lib/data/depth.h"

namespace lockstep::classification {

constexpr const char* kFamilyName = "classification";
constexpr int64_t kMostChannels = 16;
constexpr int64_t kMostClasses = 1'000'000;

struct Classes {
  int64_t count = 0;
  std::vector<std::string> names;  ///< Empty if the source has only numbers.

  static Classes of(const Description& description);
};

/// Describes records of {pixels [H, W, channels], label}.
Description describe_pixels(int64_t channels, const Classes& classes);

/// Describes records of {the bytes of a JPEG or PNG file, label, its path in the source}.
Description describe_files(const Classes& classes);

/// Describes records of {pixels [H, W, bands] at full depth, label, the file's path in the source}. A model receives
/// one band as three equal channels, as it does a grey JPEG.
Description describe_deep_files(int64_t bands, const Classes& classes, const Depth& depth);

bool holds_files(const Description& description);
int64_t channels_of(const Description& description);

}  // namespace lockstep::classification
