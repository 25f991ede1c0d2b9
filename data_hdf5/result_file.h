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

  /// Adds an array of float32 or float64 whose cells are NaN until write_box() fills them, and any groups in its name.
  /// `attributes` has numbers and texts. `dimensions` is empty, or names a dimension for each axis.
  void add_empty(const std::string& name, DType type, const Shape& shape, const Json& attributes,
                 const std::vector<std::string>& dimensions = {});
  void write_box(const std::string& name, const Shape& corner, const Shape& size, DType type, const void* values);
  /// Makes a one-dimensional array a dimension, as netCDF-4 has them. `label` is its NAME.
  void make_dimension(const std::string& name, const std::string& label);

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
