#pragma once

// NIfTI-1 and NIfTI-2 in one file, plain or gzipped. x varies fastest, so sizes and spacings are given here as z, y, x.
// Thread-safe. A fault of a file is an InputError that names it.

#include <array>
#include <vector>

#include "lib/core/files.h"
#include "lib/formats/input_stream.h"
#include "lib/formats/number_type.h"

namespace lockstep {

class NiftiHeader {
 public:
  NiftiHeader() = default;
  /// Leaves `in` at the first voxel.
  explicit NiftiHeader(InputStream& in);

  int version() const;
  std::array<int64_t, 3> size() const;
  /// All further axes together.
  int64_t channels() const;
  /// In mm; 1 where the file has none.
  std::array<double, 3> spacing() const;

  /// With slope and intercept applied.
  std::vector<float> read_values(InputStream& in) const;
  /// Of a file with one uint8 for each voxel of this one, in the same place in the world.
  std::vector<uint8_t> for_labels() const;

 private:
  struct Field;
  double get(const Field& field, int index = 0) const;
  void set(const Field& field, double value, int index = 0);
  int64_t extent(int axis) const;

  std::vector<uint8_t> bytes_;
  bool big_endian_ = false;
};

struct Nifti {
  NiftiHeader header;
  std::vector<float> values;  ///< [channels, z, y, x]
};

/// ".nii" or ".nii.gz" as the path spells it, or nothing.
std::string nifti_extension(const Path& path);
/// The file's name without that.
std::string nifti_stem(const Path& path);

Nifti read_nifti(const Path& path);

/// Atomically, and gzipped if it is named so.
void write_nifti_labels(const Path& path, const NiftiHeader& like, ByteView labels);

}  // namespace lockstep
