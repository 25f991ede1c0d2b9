#pragma once

// The preprocessing that packing chooses for a whole data set. It is stored in the data's attributes, and so in each
// checkpoint, so that predict can preprocess a new scan in the same way.

#include <string>
#include <vector>

#include "lib/core/json.h"
#include "lib/imaging/volume.h"

namespace lockstep::volume {

constexpr const char* kFamilyName = "volume";

/// Labels are int8: a data set's own labels, starting at 0, and these two special values.
constexpr int8_t kOutside = -1;  ///< Background where no channel has a signal, or beyond the volume.
constexpr int8_t kIgnored = 127;

struct Channel {
  enum class Scheme { z_score, ct, none, unit_range, rgb };

  std::string name;
  // For CT channels: the clipping range and statistics, over the labelled voxels of all cases.
  double low = 0;
  double high = 0;
  double mean = 0;
  double deviation = 1;

  Scheme scheme() const;
};

struct Labels {
  std::vector<int64_t> values;  ///< Sorted, starting with the background's 0.
  std::vector<std::string> names;
  int64_t ignored = -1;  ///< The value in the user's files that becomes kIgnored.
  std::string regions;   ///< In the syntax of data.regions.
  std::vector<int64_t> region_order;
};

struct Plan {
  std::vector<Channel> channels;
  Labels labels;
  bool masked = false;   ///< Whether z-scores leave out the voxels that are kOutside.
  Extent axes{0, 1, 2};  ///< The stored order of a file's z, y and x. The members below use this order.
  Spacing spacing{1, 1, 1};
  Extent patch{};  ///< The proposed patch size. `batch` is the proposed batch size.
  int64_t batch = 2;
  bool is_in_ras =
      false;  ///< Whether scans are turned to RAS first. Data sets of format version 1 keep the files' order.

  Json to_json() const;
  static Plan from_json(const Json& attributes);

  /// Reorders three values from a file's axis order to the stored order.
  template <class Triple>
  Triple reorder(const Triple& values) const {
    return {values[axes[0]], values[axes[1]], values[axes[2]]};
  }
};

}  // namespace lockstep::volume
