#pragma once

// The files that trainer predict writes for one image. They are written row by row, and appear only on commit().

#include "lib/families/segmentation/records.h"
#include "lib/families/segmentation/settings.h"
#include "lib/family/predictor.h"

namespace lockstep::segmentation {

constexpr const char* kOverlayEnding = ".overlay.png";
constexpr const char* kProbabilitiesEnding = ".probabilities.npy";

bool is_named_tiff(const Path& path);

/// How classes appear in the files.
struct MaskStyle {
  Settings::Predict settings;  ///< Its codes are filled in.
  std::vector<Colour> palette;
};

/// Writes the mask and the overlay, and counts the classes.
class MaskWriter {
 public:
  /// With `has_gaps`, the mask's file declares a nodata value for the pixels that are kIgnored.
  MaskWriter(const RasterInfo& source, bool has_gaps, const MaskStyle& style, const PredictionSample& sample);

  /// `pixels` has `bands` values for each pixel.
  void add_row(const uint8_t* pixels, size_t bands, const uint8_t* classes);
  /// Returns the pixels of each class.
  const std::vector<int64_t>& commit();

 private:
  void write_row(uint8_t* colours, const uint8_t* classes);

  Size size_;
  bool holds_rows_;  // Connected components need the whole mask.
  std::vector<Colour> palette_;
  std::vector<std::array<uint8_t, 3>> stored_;  // The bytes of each class in the mask's file.
  size_t pixel_bytes_ = 1;
  std::unique_ptr<RasterWriter> mask_;
  std::unique_ptr<RasterWriter> overlay_;
  std::vector<uint8_t> colours_;
  std::vector<uint8_t> held_classes_;
  std::vector<int64_t> counts_;
};

/// Writes float32 [classes, height, width] as a NumPy file, from blocks in any order.
class ProbabilityWriter {
 public:
  ProbabilityWriter(const Path& path, int64_t classes, Size size);

  /// `logits` is [classes, rows, columns] on any device.
  void add(const at::Tensor& logits, int64_t top, int64_t left);
  void commit() { out_.commit(); }

 private:
  AtomicFile out_;
  Size size_;
  int64_t header_bytes_ = 0;
};

}  // namespace lockstep::segmentation
