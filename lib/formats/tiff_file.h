#pragma once

// For the TIFF reader and writer alone.

#include <tiffio.h>

#include <string>

#include "lib/formats/raster.h"

namespace lockstep {

/// An open TIFF that knows GeoTIFF's tags, and keeps libtiff's complaints instead of printing them.
class TiffFile {
 public:
  /// Check is_open().
  TiffFile(const Path& path, const char* mode);
  ~TiffFile();
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  bool is_open() const { return tiff_ != nullptr; }
  operator TIFF*() const { return tiff_; }  // For libtiff's functions.

  /// The latest, or nothing.
  const std::string& error() const { return error_; }

  std::vector<GeoTag> georeferencing() const;
  void set_georeferencing(const std::vector<GeoTag>& tags);

 private:
  std::string error_;
  TIFF* tiff_ = nullptr;
};

}  // namespace lockstep
