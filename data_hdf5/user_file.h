#pragma once

#include <memory>

#include "data_hdf5/record.h"

namespace lockstep {

/// Reads the arrays of an HDF5 file that another program wrote. Arrays are named by their paths without the
/// leading slash. Thread-safe, but reads are serialised. Errors are InputErrors that name the file.
class UserHdf5File {
 public:
  explicit UserHdf5File(const Path& path);
  /// Each array that is read keeps up to `cache_bytes` of its decompressed chunks.
  UserHdf5File(const Path& path, int64_t cache_bytes);
  ~UserHdf5File();
  UserHdf5File(const UserHdf5File&) = delete;
  UserHdf5File& operator=(const UserHdf5File&) = delete;

  /// Returns the sorted names of the arrays.
  std::vector<std::string> names() const;
  Shape shape(const std::string& name) const;

  /// Reads `count` entries along the first axis, starting at `first`.
  std::vector<double> read(const std::string& name, int64_t first, int64_t count) const;

  /// Whether the array holds strings, which only read_texts() can read.
  bool holds_text(const std::string& name) const;
  /// Reads all strings of the array, in C order.
  std::vector<std::string> read_texts(const std::string& name) const;

  const Path& path() const { return path_; }
  bool contains(const std::string& name) const;
  std::vector<double> read_box(const std::string& name, const Shape& corner, const Shape& size) const;
  /// NumPy's name for the array's type, such as "int16", or an empty text unless it holds numbers or booleans.
  std::string number_type(const std::string& name) const;
  /// The attributes of an array or a group that hold numbers or texts, each as a list.
  Json attributes(const std::string& name) const;
  /// For each axis, the name of the array that is its dimension scale (its netCDF dimension), or an empty text.
  std::vector<std::string> dimensions(const std::string& name) const;

 private:
  struct Opened;

  template <class Action>
  auto call(const Action& action) const;

  Path path_;
  std::unique_ptr<Opened> opened_;
};

}  // namespace lockstep
