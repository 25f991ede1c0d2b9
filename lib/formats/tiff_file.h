#pragma once

// Private to the TIFF reader and writer.

#include <tiffio.h>

#include <string>

#include "lib/formats/raster.h"

namespace lockstep {

/// An open TIFF that knows GeoTIFF's tags, and stores libtiff's errors instead of printing them.
class TiffFile {
 public:
  /// Does not throw if opening fails; check is_open().
  TiffFile(const Path& path, const char* mode);
  ~TiffFile();
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  bool is_open() const { return tiff_ != nullptr; }
  operator TIFF*() const { return tiff_; }  // For libtiff's functions.

  /// libtiff's most recent error, or an empty string.
  const std::string& error() const { return error_; }

  std::vector<GeoTag> georeferencing() const;
  void set_georeferencing(const std::vector<GeoTag>& tags);

  std::optional<double> nodata() const;
  void set_nodata(double value);

 private:
  std::string error_;
  TIFF* tiff_ = nullptr;
};

}  // namespace lockstep
