#include "lib/families/segmentation/results.h"

#include <ATen/ATen.h>

#include "lib/core/text.h"
#include "lib/formats/npy_writer.h"
#include "lib/imaging/components.h"

namespace lockstep::segmentation {

bool is_named_tiff(const Path& path) { return to_lower(path.extension().string()).starts_with(".tif"); }

MaskWriter::MaskWriter(const RasterInfo& source, bool has_gaps, const MaskStyle& style, const PredictionSample& sample)
    : size_(source.size),
      holds_rows_(style.settings.largest_component),
      palette_(style.palette),
      stored_(kIgnored + 1),
      counts_(style.palette.size()) {
  palette_.resize(kIgnored + 1);
  RasterInfo info{.format = is_named_tiff(sample.outputs[0]) ? RasterFormat::tiff : RasterFormat::png,
                  .size = size_,
                  .bands = 1,
                  .georeferencing = source.georeferencing};
  if (style.settings.masks == "colours") {
    info.bands = 3;
    stored_ = palette_;
  } else {
    const bool has_codes = style.settings.masks == "codes";
    const std::vector<int64_t>& codes = style.settings.codes;
    if (has_codes && std::ranges::max(codes) + (has_gaps ? 1 : 0) > UINT8_MAX) info.type = SampleType::uint16;
    const int64_t nodata = info.type == SampleType::uint16 ? UINT16_MAX : kIgnored;
    for (size_t label = 0; label < stored_.size(); ++label) {
      const int64_t value = label >= counts_.size() ? nodata : (has_codes ? codes[label] : static_cast<int64_t>(label));
      stored_[label] = {static_cast<uint8_t>(value), static_cast<uint8_t>(value >> 8)};
    }
    if (has_gaps) info.nodata = nodata;
    if (!has_codes) info.palette = has_gaps ? palette_ : style.palette;
  }
  pixel_bytes_ = info.row_bytes() / size_.width;
  mask_ = create_raster(sample.outputs[0], info);
  if (const auto path = sample.further_output(kOverlayEnding))
    overlay_ = create_raster(*path, {RasterFormat::png, size_, 3});
}

void MaskWriter::add_row(const uint8_t* pixels, size_t bands, const uint8_t* classes) {
  const size_t first = holds_rows_ ? colours_.size() : 0;
  if (overlay_) colours_.resize(first + size_t{3} * size_.width);
  for (size_t i = first; i < colours_.size(); i += 3, pixels += bands) {
    for (size_t band = 0; band < 3; ++band) colours_[i + band] = pixels[bands >= 3 ? band : 0];
  }
  if (holds_rows_) {
    held_classes_.insert(held_classes_.end(), classes, classes + size_.width);
  } else {
    write_row(colours_.data(), classes);
  }
}

/// Turns `colours` into the overlay's row.
void MaskWriter::write_row(uint8_t* colours, const uint8_t* classes) {
  std::vector<uint8_t> row(pixel_bytes_ * size_.width);
  for (size_t x = 0; x < static_cast<size_t>(size_.width); ++x) {
    if (classes[x] != kIgnored) ++counts_[classes[x]];
    std::copy_n(stored_[classes[x]].begin(), pixel_bytes_, &row[x * pixel_bytes_]);
    for (size_t band = 0; overlay_ && band < 3; ++band)
      colours[3 * x + band] = (colours[3 * x + band] + palette_[classes[x]][band] + 1) / 2;
  }
  mask_->write_row(row.data());
  if (overlay_) overlay_->write_row(colours);
}

const std::vector<int64_t>& MaskWriter::commit() {
  if (holds_rows_) {
    keep_largest_components({held_classes_.data(), {1, size_.height, size_.width}});
    for (size_t first = 0; first < held_classes_.size(); first += size_.width)
      write_row(overlay_ ? &colours_[3 * first] : nullptr, &held_classes_[first]);
  }
  if (overlay_) overlay_->commit();
  mask_->commit();
  return counts_;
}

ProbabilityWriter::ProbabilityWriter(const Path& path, int64_t classes, Size size) : out_(path), size_(size) {
  const std::string header = npy_header(sizeof(float), std::array<int64_t, 3>{classes, size.height, size.width});
  out_.file().write(bytes_of(header));
  header_bytes_ = std::ssize(header);
}

void ProbabilityWriter::add(const at::Tensor& logits, int64_t top, int64_t left) {
  const at::Tensor chances = logits.softmax(0).to(at::kCPU, at::kFloat).contiguous();
  const auto* row = chances.const_data_ptr<float>();
  for (int64_t label = 0; label < chances.size(0); ++label) {
    for (int64_t y = top; y < top + chances.size(1); ++y, row += chances.size(2)) {
      out_.file().write_at(header_bytes_ + int64_t{sizeof(float)} * ((label * size_.height + y) * size_.width + left),
                           bytes_of(std::span(row, chances.size(2))));
    }
  }
}

}  // namespace lockstep::segmentation
