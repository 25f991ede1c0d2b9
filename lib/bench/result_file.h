#pragma once

#include <string>

#include "lib/core/json.h"
#include "lib/train/run_settings.h"

namespace lockstep {

/// One entry of a JSON file that gathers benchmark results: {SECTION: {"perfN": rate, "detailsN": {...}}} for N
/// ranks. The file's other contents are kept.
class ResultEntry {
 public:
  ResultEntry(Path path, std::string section, int ranks);

  /// Throws an InputError if the file cannot be read or written, or, unless `force`, if the entry is there and was
  /// measured with other settings.
  void check(const RunSettings& job, bool force) const;

  /// Safe while other jobs write to the file too. Unless `force`, it checks again. The entry's rate is the
  /// "samples_per_second" of `measurements`, or else their "bus_bytes_per_second".
  void write(const RunSettings& job, Json measurements, bool force = true) const;

 private:
  Json read() const;

  Path path_;
  std::string section_;
  std::string rate_key_;
  std::string details_key_;
};

}  // namespace lockstep
