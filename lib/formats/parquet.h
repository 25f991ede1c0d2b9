#pragma once

#include <map>
#include <string>
#include <vector>

#include "lib/core/files.h"

namespace lockstep {

/// One of the two is filled, by the column's type.
struct ParquetColumn {
  std::vector<double> numbers;
  std::vector<std::string> texts;
};
using ParquetColumns = std::map<std::string, ParquetColumn>;

/// The named columns of a small flat table without empty cells. Thread-safe. Errors are InputErrors that name the file.
ParquetColumns read_parquet(const Path& path, const std::vector<std::string>& names);

/// In parquet_module.cpp. Fills the columns that have an entry, or throws.
extern "C" void lockstep_read_parquet(const std::string& bytes, ParquetColumns& columns);

}  // namespace lockstep
