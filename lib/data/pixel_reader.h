#pragma once

#include "lib/data/depth.h"
#include "lib/formats/raster.h"

namespace lockstep {

/// Reads an image file row by row, in a data set's depth. Errors are InputErrors without the file's name.
/// In 8 bits, a TIFF keeps its bands and any other image becomes RGB. At full depth, a PNG only loses its alpha.
class PixelReader {
 public:
  /// `where` names the file in notices.
  PixelReader(std::unique_ptr<RasterReader> raster, const Depth& depth, const std::string& where);

  /// Describes the rows that read_row() delivers.
  const RasterInfo& info() const { return rows_->info(); }
  /// Whether the file has a way to mark pixels as missing: a nodata value, or NaN.
  bool may_have_gaps() const { return !gaps_->empty(); }

  void read_row(uint8_t* row) { rows_->read_row(row); }
  /// Has a 1 for each pixel of the last row that is missing in all bands. It is empty unless may_have_gaps().
  std::span<const uint8_t> gaps() const { return *gaps_; }

  /// Throws if the image is too large to be read whole.
  void check_size() const;
  /// Reads all rows as [height, width, bands], and calls `after_row` with the number of each.
  Array read_whole(const std::function<void(int y)>& after_row = {});

 private:
  DType type_;
  std::shared_ptr<std::vector<uint8_t>> gaps_ = std::make_shared<std::vector<uint8_t>>();
  std::unique_ptr<RasterReader> rows_;
};

/// Records a warning if a model that was trained on 16-bit integers gets a file of another deep type.
void note_if_other_type(const RasterInfo& file, const Depth& trained, const std::string& where);

}  // namespace lockstep
