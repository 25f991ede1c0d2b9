#pragma once

// Images in a user's HDF5 file, for the families that take `pack hdf5`.

#include "data_hdf5/user_file.h"
#include "lib/data/depth.h"
#include "lib/data/importer.h"
#include "lib/formats/image.h"

namespace lockstep {

/// The importer flags that say how to read the images, with their help texts.
std::map<std::string, std::string> hdf5_image_flags();

/// Returns the file of each split: SOURCE itself, or the HDF5 files in it that are named like splits.
std::map<std::string, Path> find_hdf5_splits(const Path& source);

/// An array of labels or masks, which has an entry for each image.
struct Hdf5Companion {
  std::shared_ptr<const UserHdf5File> file;
  std::string name;
  Shape shape;  ///< Without the axes of length 1 that follow the first.
  std::string where;
  uint64_t stamp = 0;  ///< 0 if the array is in the images' file.
};

/// Reads one array of [N, H, W], [N, H, W, C] or [N, C, H, W]. Thread-safe.
class Hdf5Images {
 public:
  /// Opens the images of each split, in one depth: 8 bits if --range is given or if they hold all values exactly, and
  /// otherwise the full depth. Collective: without --range it reads all values once.
  static std::map<std::string, Hdf5Images> of_splits(const ImportRequest& request, const std::string& family);

  /// Opens one array as 8-bit images. Collective: it reads all values once, to find their range, unless --range gives
  /// the range or it is taken from `like`.
  Hdf5Images(const Path& path, const ImportRequest& request, const Hdf5Images* like);

  const UserHdf5File& file() const { return *file_; }
  int64_t count() const { return count_; }
  Size size() const { return size_; }
  int channels() const { return channels_; }
  uint64_t stamp() const { return stamp_; }
  /// Names an image for error messages, as "FILE: NAME[ITEM]".
  std::string where(int64_t item) const;

  const Depth& depth() const { return depth_; }
  /// Returns [H, W, C] in the type of depth().
  Array read_array(int64_t item) const;
  /// Only for images of 8 bits.
  Image read(int64_t item) const;

  /// Opens the array that `flag` names as NAME, FILE or FILE:NAME, or else the array `usual`. Throws an InputError
  /// unless it has an entry for each image.
  Hdf5Companion open_companion(const ImportRequest& request, const std::string& flag, const std::string& usual) const;

  /// Returns only the name of that array.
  std::string companion(const ImportRequest& request, const std::string& flag, const std::string& usual) const;

 private:
  struct Values;

  Hdf5Images(const Path& path, const ImportRequest& request);
  void find_layout(const ImportRequest& request);
  void survey_values(const ImportRequest& request, Values& values) const;
  void choose_range(const Values& values, Log& log);
  void choose_depth(const Values& values, Log& log);
  void take_depth_of(const Hdf5Images& other, const ImportRequest& request);

  Path path_;
  std::shared_ptr<const UserHdf5File> file_;
  std::string name_;
  int64_t count_ = 0;
  Size size_;
  int channels_ = 1;
  bool has_channels_first_ = false;
  Depth depth_;
  ValueRange range_{0, 255};  // Only for 8 bits.
  uint64_t stamp_ = 0;
};

}  // namespace lockstep
