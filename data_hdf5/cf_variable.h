#pragma once

// The variables of netCDF-4 and plain HDF5 files, read by the CF conventions.

#include <optional>

#include "data_hdf5/user_file.h"

namespace lockstep {

/// Whether the file's ending is that of a netCDF or HDF5 file.
bool is_named_like_arrays(const Path& path);
/// Throws an InputError that says how to convert the file, if it is a classic netCDF file.
void refuse_classic_netcdf(const Path& path);

/// The NAME with which netCDF marks a dimension that has no coordinates.
constexpr std::string_view kBareDimension = "This is a netCDF dimension but not a netCDF variable.";

/// An array of numbers. The file must outlive it.
class CfVariable {
 public:
  CfVariable(const UserHdf5File& file, std::string array);

  /// Reads physical values into `out`, which has room for the box. A missing cell is NaN.
  template <class Real>
  void read_box(const Shape& corner, const Shape& size, Real* out) const;
  std::vector<double> read_all() const;

  /// Returns an empty text if there is no such attribute.
  std::string text(const std::string& attribute) const;
  std::vector<double> numbers(const std::string& attribute) const;
  bool is_dimension() const { return text("CLASS") == "DIMENSION_SCALE"; }
  bool is_bare_dimension() const { return text("NAME").starts_with(kBareDimension); }

  std::string name;
  Shape shape;
  std::string stored_type;
  Json attributes;
  std::vector<std::string> dimensions;

 private:
  /// Applies _Unsigned to a stored value.
  double unsigned_if_needed(double stored) const { return stored < 0 ? stored + unsigned_range_ : stored; }

  const UserHdf5File* file_;
  double unsigned_range_ = 0;
  std::vector<double> missing_;
  double least_ = 0;
  double most_ = 0;
  double scale_ = 1;
  double offset_ = 0;
};

/// The meaning of a time coordinate's values, from units such as "hours since 1900-01-01".
struct TimeUnits {
  double seconds = 1;
  double origin = 0;  ///< In seconds, from a fixed day of the variable's calendar.

  static std::optional<TimeUnits> of(const CfVariable& time);
};

}  // namespace lockstep
