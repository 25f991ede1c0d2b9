#pragma once

#include <map>
#include <string>
#include <vector>

#include "lib/core/files.h"

namespace lockstep {

/// One column of a table. Depending on its type, either `numbers` or `texts` is filled.
struct ParquetColumn {
  std::vector<double> numbers;
  std::vector<std::string> texts;
};
using ParquetColumns = std::map<std::string, ParquetColumn>;

/// Reads the named columns of a small, flat table without empty cells. Thread-safe. Errors are InputErrors that name
/// the file.
ParquetColumns read_parquet(const Path& path, const std::vector<std::string>& names);

/// Columns with their names, in order. A column has numbers or texts, one for each row; or it has the same multiple of
/// that many numbers, which then form a list in each row.
struct ParquetTable {
  int64_t rows = 0;
  std::vector<std::pair<std::string, ParquetColumn>> columns;
};

/// Writes the file atomically.
void write_parquet(const Path& path, const ParquetTable& table);

/// Defined in parquet_module.cpp. Sets `bytes` to the file, or throws.
extern "C" void lockstep_encode_parquet(const ParquetTable& table, std::string& bytes);

/// Defined in parquet_module.cpp. Fills each column that has a key in `columns`, or throws.
extern "C" void lockstep_read_parquet(const std::string& bytes, ParquetColumns& columns);

}  // namespace lockstep
