#pragma once

#include "lib/core/json.h"
#include "lib/report/chart.h"

namespace lockstep {

/// One model's entries in a file of benchmark results.
struct Scaling {
  struct Row {
    int64_t ranks = 0;
    double samples_per_second = 0;
    double efficiency = 1;  ///< The rate a rank, over that of the fewest ranks.
    Json details;           ///< An empty object for an entry of another program.
  };

  std::string model;
  std::vector<Row> rows;  ///< By ranks.
  /// Settings that differ between the rows beyond what the rank count explains.
  std::vector<std::string> differing_settings;

  /// All in the file. Throws an InputError if it has none.
  static std::vector<Scaling> read(const Path& path);

  /// The heading, and a line of cells for each row.
  std::vector<std::vector<std::string>> table() const;
};

LineChart efficiency_chart(const std::vector<Scaling>& models);

}  // namespace lockstep
