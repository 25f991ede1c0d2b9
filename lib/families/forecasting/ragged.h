#pragma once

// A scene's inputs as tables, and a batch as those tables joined.

#include "lib/data/batch.h"
#include "lib/families/forecasting/geometry.h"

namespace lockstep::forecasting {

struct Inputs {
  /// Numbers, which become float64 [rows, row_shape...].
  struct Table {
    std::vector<int64_t> row_shape;
    std::vector<double> values;

    void add(std::initializer_list<double> more) { values.insert(values.end(), more); }
    void add(Place place) { add({place.x, place.y}); }
    int64_t rows() const;
  };
  /// Row numbers in the tables named by `into`, which become int64 [rows, into], or [rows] if it names one.
  struct Links {
    std::vector<std::string> into;
    std::vector<int64_t> values;
  };

  std::map<std::string, Table> tables;
  std::map<std::string, Links> links;
  /// Lengths of runs of rows, which become an ops::segment_table.
  std::map<std::string, std::vector<int64_t>> segments;
  std::vector<int64_t> counts;  ///< For Batch::counts.

  Table& table(const std::string& name, std::vector<int64_t> row_shape) {
    return tables[name] = {std::move(row_shape), {}};
  }
  std::vector<int64_t>& link(const std::string& name, std::vector<std::string> into) {
    return (links[name] = {std::move(into), {}}).values;
  }
};

/// Joins scenes into a batch. All scenes must have the same names of tables, links and segments. No link connects two
/// scenes.
Batch join(std::span<const Inputs> scenes);

}  // namespace lockstep::forecasting
