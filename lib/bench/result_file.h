#pragma once

#include <string>

#include "lib/core/json.h"
#include "lib/train/run_settings.h"

namespace lockstep {

/// One entry of a JSON file that collects benchmark results: {SECTION: {"perfN": throughput, "detailsN": {...}}} for N
/// ranks. The file's other contents are kept.
class ResultEntry {
 public:
  ResultEntry(Path path, std::string section, int ranks);

  /// Throws an InputError if the file cannot be read or written. Unless `force` is set, also throws if the entry
  /// already exists and was measured with other settings.
  void check(const RunSettings& job, bool force) const;

  /// Writes the entry, safely even while other jobs write to the file. Unless `force` is set, it repeats check() first.
  /// The throughput is the "samples_per_second" of `measurements`, or else its "bus_bytes_per_second".
  void write(const RunSettings& job, Json measurements, bool force = true) const;
  /// Writes {SECTION: {"accu": {"accuracy_top-1": percent}}}, as the classification script's trainer does.
  void write_accuracy(double percent) const;

 private:
  Json read() const;

  Path path_;
  std::string section_;
  std::string rate_key_;
  std::string details_key_;
};

}  // namespace lockstep
