#pragma once

#include <memory>

#include "data_hdf5/record.h"

namespace lockstep {

/// Writes arrays to a plain HDF5 file for other programs. The file appears, complete, only on commit().
class Hdf5ResultFile {
 public:
  explicit Hdf5ResultFile(const Path& path);
  ~Hdf5ResultFile();
  Hdf5ResultFile(const Hdf5ResultFile&) = delete;
  Hdf5ResultFile& operator=(const Hdf5ResultFile&) = delete;

  /// Adds an array of float32, float64 or int64. Its bytes are those of `pieces`, each of which has whole rows.
  void add(const std::string& name, DType type, const Shape& shape, std::span<const std::string_view> pieces);
  /// Adds a list of UTF-8 strings.
  void add_texts(const std::string& name, const std::vector<std::string>& texts);
  void commit();

 private:
  struct Opened;

  template <class Action>
  void call(const Action& action);

  Path path_;
  AtomicFile out_;
  std::unique_ptr<Opened> opened_;
};

}  // namespace lockstep
