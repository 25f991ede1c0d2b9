#pragma once

#include "lib/core/json.h"
#include "lib/report/chart.h"

namespace lockstep {

/// One model's entries in a file of benchmark results.
struct Scaling {
  struct Row {
    int64_t ranks = 0;
    double samples_per_second = 0;
    double efficiency = 1;  ///< Throughput per rank, relative to the row with the fewest ranks.
    Json details;           ///< An empty object if another program wrote the entry.
  };

  std::string model;
  std::vector<Row> rows;  ///< Sorted by rank count.
  /// Settings that differ between the rows beyond what the rank count explains.
  std::vector<std::string> differing_settings;

  /// Reads the results of every model in the file. Throws an InputError if there are none.
  static std::vector<Scaling> read(const Path& path);

  /// Returns the cells of a table: the heading, then one line for each row.
  std::vector<std::vector<std::string>> table() const;
};

LineChart efficiency_chart(const std::vector<Scaling>& models);

}  // namespace lockstep
