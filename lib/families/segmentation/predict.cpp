#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "lib/core/error.h"
#include "lib/core/notices.h"
#include "lib/core/text.h"
#include "lib/data/bands.h"
#include "lib/data/pixel_reader.h"
#include "lib/families/segmentation/family.h"
#include "lib/family/finite_prediction.h"

namespace lockstep::segmentation {
namespace {

bool is_named_tiff(const Path& path) { return to_lower(path.extension().string()).starts_with(".tif"); }

/// The rows of one row of tiles. It moves down the image, and keeps those that the next row of tiles shares.
class Strip {
 public:
  Strip(PixelReader& reader, int rows, DType type)
      : reader_(reader),
        pixels_(Array::zeros(type, {rows, reader.info().size.width, reader.info().bands})),
        gaps_(rows) {}

  void move_to(const Window& down) {
    const int dropped = static_cast<int>(gaps_.size()) - (end_ - down.begin);
    const size_t row_bytes = reader_.info().row_bytes();
    std::shift_left(pixels_.bytes.begin(), pixels_.bytes.end(), static_cast<ptrdiff_t>(dropped * row_bytes));
    std::shift_left(gaps_.begin(), gaps_.end(), dropped);
    for (; end_ < down.end; ++end_) {
      reader_.read_row(&pixels_.bytes[(end_ - down.begin) * row_bytes]);
      gaps_[end_ - down.begin].assign(reader_.gaps().begin(), reader_.gaps().end());
    }
  }

  /// [rows, width, bands]
  const Array& pixels() const { return pixels_; }
  /// See PixelReader::gaps().
  const std::vector<uint8_t>& gaps(int row) const { return gaps_[row]; }

 private:
  PixelReader& reader_;
  Array pixels_;
  std::vector<std::vector<uint8_t>> gaps_;
  int end_ = 0;
};

Image as_image(const Array& pixels) {
  Image image({static_cast<int>(pixels.shape[1]), static_cast<int>(pixels.shape[0])},
              static_cast<int>(pixels.shape[2]));
  image.pixels = pixels.bytes;
  return image;
}

at::Tensor view_of(Image& image) {
  return at::from_blob(image.row(0), {image.size.height, image.size.width, image.channels}, at::kByte);
}

/// Writes the classes and the overlay, and counts the classes.
class Painter {
 public:
  /// With `has_gaps`, the classes' file declares kIgnored as its nodata value.
  Painter(const RasterInfo& source, bool has_gaps, std::vector<Colour> palette, std::span<const Path> outputs)
      : palette_(std::move(palette)), blended_(size_t{3} * source.size.width), counts_(palette_.size()) {
    RasterInfo info{is_named_tiff(outputs[0]) ? RasterFormat::tiff : RasterFormat::png,
                    source.size,
                    1,
                    SampleType::uint8,
                    palette_,
                    source.georeferencing};
    if (has_gaps) {
      info.nodata = kIgnored;
      info.palette.resize(kIgnored + 1);
    }
    palette_.resize(kIgnored + 1);
    classes_ = create_raster(outputs[0], info);
    overlay_ = create_raster(outputs[1], {RasterFormat::png, source.size, 3});
  }

  void add_row(const uint8_t* pixels, size_t bands, const uint8_t* classes) {
    for (size_t x = 0; x < blended_.size() / 3; ++x) {
      if (classes[x] != kIgnored) ++counts_[classes[x]];
      for (size_t band = 0; band < 3; ++band) {
        blended_[3 * x + band] = (pixels[x * bands + (bands >= 3 ? band : 0)] + palette_[classes[x]][band] + 1) / 2;
      }
    }
    classes_->write_row(classes);
    overlay_->write_row(blended_.data());
  }

  /// Returns the pixels of each class.
  const std::vector<int64_t>& commit() {
    overlay_->commit();
    classes_->commit();
    return counts_;
  }

 private:
  std::vector<Colour> palette_;
  std::unique_ptr<RasterWriter> classes_;
  std::unique_ptr<RasterWriter> overlay_;
  std::vector<uint8_t> blended_;
  std::vector<int64_t> counts_;
};

std::string describe_largest(const std::vector<int64_t>& counts, const Classes& classes) {
  constexpr size_t kShown = 3;
  std::vector<int64_t> order(counts.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t label) { return counts[label]; });
  const auto total = static_cast<double>(std::reduce(counts.begin(), counts.end()));
  std::vector<std::string> parts;
  for (const int64_t label : order) {
    if (counts[label] > 0 && parts.size() < kShown)
      parts.push_back(
          fmt::format("{} {:.0f}%", classes.name_of(label), 100 * static_cast<double>(counts[label]) / total));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace

PredictionFiles Segmentation::prediction_files(const Path& input) {
  if (!is_named_like_an_image(input)) return {};
  return PredictionFiles::named_after(input,
                                      {is_named_tiff(input) ? input.extension().string() : ".png", ".overlay.png"});
}

std::string Segmentation::predict(const Ensemble<Model>& models, std::span<const Path> inputs,
                                  std::span<const Path> outputs) const {
  Model& model = models.only();
  const Path& input = inputs[0];
  const Depth depth = depth_.to_predict();
  PixelReader reader = with_context(input, [&] {
    auto raster = open_raster(input);
    if (raster->info().orientation != 1)
      note("EXIF orientation", input, "turned upright, as its EXIF orientation says");
    note_if_other_type(raster->info(), depth_, input);
    return PixelReader(upright(std::move(raster)), depth, input);
  });
  const RasterInfo& info = reader.info();
  if (info.bands < std::ranges::max(settings_.bands)) {
    bad_input("{} has {}, but the model was trained on the bands {} of {}", input.string(),
              format_count(info.bands, "band"), settings_.bands, data_bands_);
  }
  if (info.bands != data_bands_)
    note_warning("other bands", input,
                 fmt::format("it has {}, but the training data has {}; the model receives the bands {}",
                             format_count(info.bands, "band"), data_bands_, settings_.bands));
  const std::vector<Window> rows = windows(info.size.height);
  constexpr int64_t kMostStripBytes = int64_t{1} << 32;
  if (static_cast<int64_t>(info.row_bytes()) > kMostStripBytes / rows.front().end) {
    bad_input("{} is {} pixels wide, too wide to hold a row of tiles; cut it into columns", input.string(),
              info.size.width);
  }
  Strip strip(reader, rows.front().end, depth.type);
  Painter painter(info, reader.may_have_gaps(), data_classes_.palette(classes_), outputs);
  for (const Window& down : rows) {
    with_context(input, [&] { strip.move_to(down); });
    const at::Tensor values = depth.is_full() ? standardised(values_of_pixels(strip.pixels(), depth)) : at::Tensor();
    const Image shown = depth.is_full() ? draw_standardised(values) : as_image(strip.pixels());
    Image selected = depth.is_full() ? Image() : select_bands(shown, settings_.bands);
    const at::Tensor on_device = (depth.is_full() ? values : view_of(selected)).to(model.options().device());
    const at::Tensor classes =
        at::empty({down.own_end - down.own_begin, info.size.width}, on_device.options().dtype(at::kByte));
    for (const Window& across : windows(info.size.width)) {
      const at::Tensor logits = tile_logits(model, on_device, down, across);
      check_prediction_is_finite(logits, input);
      classes.slice(1, across.own_begin, across.own_end).copy_(likeliest_classes(logits));
    }
    const at::Tensor on_host = classes.cpu();
    for (int y = down.own_begin; y < down.own_end; ++y) {
      auto* const labels = on_host[y - down.own_begin].data_ptr<uint8_t>();
      for (size_t x = 0; const uint8_t is_gap : strip.gaps(y - down.begin)) {
        if (is_gap != 0) labels[x] = kIgnored;
        ++x;
      }
      painter.add_row(shown.row(y - down.begin), shown.channels, labels);
    }
  }
  return fmt::format("{}x{}, {}", info.size.width, info.size.height, describe_largest(painter.commit(), data_classes_));
}

// The middle tile: the image, the truth and the prediction.
Illustration Segmentation::illustrate(Model& model, const Reader& reader, const Draw& draw) const {
  Sample sample = load(reader, draw);
  Scene& scene = sample.scene;
  if (depth_.is_full()) scene.image = draw_standardised(sample.values);
  const auto middle = [&](int length) {
    const Window window = windows(length)[windows(length).size() / 2];
    return Window{.begin = window.begin, .end = window.end, .own_begin = window.begin, .own_end = window.end};
  };
  const auto [width, height] = scene.image.size;
  const auto [down, across] = std::pair(middle(height), middle(width));
  const int bands = scene.image.channels;
  const at::Tensor strip = (depth_.is_full() ? sample.values : view_of(scene.image)).slice(0, down.begin, down.end);
  const at::Tensor predicted = likeliest_classes(tile_logits(model, strip, down, across).contiguous());
  std::vector<Colour> palette = data_classes_.palette(classes_);
  palette.resize(kIgnored + 1);

  const Size size{across.end - across.begin, down.end - down.begin};
  std::vector<Image> images(3, Image(size, 3));
  for (int64_t y = 0; y < size.height; ++y) {
    for (int64_t x = 0; x < size.width; ++x) {
      const int64_t from = (down.begin + y) * width + across.begin + x;
      for (int64_t band = 0, to = 3 * (y * size.width + x); band < 3; ++band, ++to) {
        images[0].pixels[to] = scene.image.pixels[from * bands + (bands >= 3 ? band : 0)];
        images[1].pixels[to] = palette[scene.mask.pixels[from]][band];
        images[2].pixels[to] = palette[predicted.const_data_ptr<int64_t>()[y * size.width + x]][band];
      }
    }
  }
  return {images, reader.open(draw.index)->read("name").text() + ": image, truth, prediction"};
}

}  // namespace lockstep::segmentation
