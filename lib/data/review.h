#pragma once

// `trainer pack` judges its own result: it prints what each split holds, and warns of what looks like a misreading.

#include <cmath>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "data_hdf5/reader.h"
#include "lib/formats/image.h"
#include "lib/report/log.h"

namespace lockstep {

/// What some records hold. Findings are only shown, and never stored.
struct Findings {
  std::map<int64_t, int64_t> classes;  ///< The number of samples, pixels or voxels of each class.
  double least = INFINITY;
  double most = -INFINITY;

  /// Widens the range to cover the array's values, other than NaN and `nodata`.
  void see_values(const Array& array, std::optional<double> nodata = std::nullopt);
  void add(const Findings& other);

  Json to_json() const;
  static Findings from_json(const Json& json);
};

struct PackedSplit {
  std::string name;
  const Description& description;  ///< With the attributes of the split's survey.
  int64_t samples = 0;
  Findings findings;
};

struct SamplePicture {
  Image image;  ///< Grey or RGB.
  std::string caption;
};

/// A family's part in that judgement. Any member may be empty.
struct Review {
  /// Thread-safe. `where` names the sample for notices, in case the record has no name.
  std::function<Findings(const Description&, const Record&, const std::string& where)> examine;
  /// Logs the findings and the warnings. The range of values has been logged already.
  std::function<void(const PackedSplit&, Log&)> judge;
  /// Draws a sample with its labels, for `--preview`.
  std::function<SamplePicture(const Description&, const StoredSample&)> draw;
};

/// Logs a line such as "  samples of each class: cat 120, dog 80". Of many classes it gives only the extremes.
void log_class_counts(const char* title, const std::map<int64_t, int64_t>& counts,
                      const std::vector<std::string>& names, Log& log);

/// Records a warning if all pixels of an image [H, W, channels] are equal.
void note_if_constant(ByteView pixels, size_t pixel_bytes, const std::string& where);

}  // namespace lockstep
