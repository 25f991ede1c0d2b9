#pragma once

// Images in a user's HDF5 file, for the families that take `pack hdf5`.

#include "data_hdf5/user_file.h"
#include "lib/data/importer.h"
#include "lib/formats/image.h"

namespace lockstep {

/// The importer flags that say how to read the images, with their help texts.
std::map<std::string, std::string> hdf5_image_flags();

/// Returns the file of each split: SOURCE itself, or the HDF5 files in it that are named like splits.
std::map<std::string, Path> find_hdf5_splits(const Path& source);

/// Reads one array of [N, H, W], [N, H, W, C] or [N, C, H, W], as 8-bit images. Thread-safe.
class Hdf5Images {
 public:
  /// Collective: it reads all values once, to find their range, unless --range gives the range or it is taken from
  /// `like`.
  Hdf5Images(const Path& path, const ImportRequest& request, const Hdf5Images* like);

  const UserHdf5File& file() const { return *file_; }
  int64_t count() const { return count_; }
  Size size() const { return size_; }
  int channels() const { return channels_; }
  uint64_t stamp() const { return stamp_; }
  /// Names an image for error messages, as "FILE: NAME[ITEM]".
  std::string where(int64_t item) const;

  Image read(int64_t item) const;

  /// Returns the name of an array of labels or masks: the value of `flag`, or else `usual`. Throws an InputError unless
  /// that array has an entry for each image.
  std::string companion(const ImportRequest& request, const std::string& flag, const std::string& usual) const;

 private:
  void find_layout(const ImportRequest& request);
  void find_range(const ImportRequest& request);

  Path path_;
  std::shared_ptr<const UserHdf5File> file_;
  std::string name_;
  int64_t count_ = 0;
  Size size_;
  int channels_ = 1;
  bool has_channels_first_ = false;
  double black_ = 0;
  double white_ = 255;
  uint64_t stamp_ = 0;
};

}  // namespace lockstep
