#pragma once

// Reads and writes single-file NIfTI-1 and NIfTI-2, plain or gzipped. x varies fastest, so sizes and spacings are in
// the order z, y, x. Thread-safe. An invalid file causes an InputError that names it.

#include <array>
#include <optional>
#include <vector>

#include "lib/core/files.h"
#include "lib/formats/input_stream.h"
#include "lib/formats/number_type.h"

namespace lockstep {

class NiftiHeader {
 public:
  NiftiHeader() = default;
  /// Reads the header, and leaves `in` at the first voxel.
  explicit NiftiHeader(InputStream& in);

  int version() const;
  std::array<int64_t, 3> size() const;
  /// The product of the sizes of all axes after x, y and z.
  int64_t channels() const;
  /// The voxel spacing in mm; 1 for an axis where the file gives none.
  std::array<double, 3> spacing() const;

  /// Maps a voxel's indices (x, y, z, 1) to its place in mm, to the right, to the front and upwards. It comes from the
  /// sform, or else from the qform. Returns nothing if the file has neither.
  using Affine = std::array<std::array<double, 4>, 3>;
  std::optional<Affine> affine() const;

  /// Reads the voxel values, and applies the header's slope and intercept.
  std::vector<float> read_values(InputStream& in) const;
  /// Returns the header of a label file with one uint8 per voxel, and the same grid and world coordinates as this one.
  std::vector<uint8_t> for_labels() const;
  /// The same for a file with this many float32 channels, in the byte order that is_big_endian() gives.
  std::vector<uint8_t> for_channels(int64_t channels) const;
  bool is_big_endian() const { return big_endian_; }

  /// The header of a volume whose place in the world is not known. Its axes are RAS if `is_ras`, and else unknown.
  static NiftiHeader of_grid(const std::array<int64_t, 3>& size, const std::array<double, 3>& spacing, bool is_ras);

 private:
  struct Field;
  double get(const Field& field, int index = 0) const;
  void set(const Field& field, double value, int index = 0);
  int64_t extent(int axis) const;
  double millimetres_per_unit() const;
  Affine affine_of_quaternion() const;

  std::vector<uint8_t> bytes_;
  bool big_endian_ = false;
};

struct Nifti {
  NiftiHeader header;
  std::vector<float> values;  ///< [channels, z, y, x]
};

/// Returns ".nii" or ".nii.gz" in the letter case of the path, or an empty string for any other extension.
std::string nifti_extension(const Path& path);
/// Returns the file's name without its NIfTI extension.
std::string nifti_stem(const Path& path);

Nifti read_nifti(const Path& path);

/// Writes a label volume on the grid of `like`, atomically. It is gzipped if the name ends in .gz.
void write_nifti_labels(const Path& path, const NiftiHeader& like, ByteView labels);

}  // namespace lockstep
