#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/families/segmentation/family.h"
#include "lib/family/finite_prediction.h"

namespace lockstep::segmentation {
namespace {

bool is_named_tiff(const Path& path) { return to_lower(path.extension().string()).starts_with(".tif"); }

/// The rows of one row of tiles. It moves down the image, and keeps those that the next row of tiles shares.
class Strip {
 public:
  Strip(RasterReader& raster, int rows)
      : raster_(raster), pixels_({raster.info().size.width, rows}, raster.info().bands) {}

  const Image& move_to(const Window& down) {
    const int shared = end_ - down.begin;
    std::shift_left(pixels_.pixels.begin(), pixels_.pixels.end(),
                    static_cast<ptrdiff_t>((pixels_.size.height - shared) * pixels_.row_bytes()));
    for (; end_ < down.end; ++end_) raster_.read_row(pixels_.row(end_ - down.begin));
    return pixels_;
  }

 private:
  RasterReader& raster_;
  Image pixels_;
  int end_ = 0;
};

/// Writes the classes and the overlay, and counts the classes.
class Painter {
 public:
  Painter(const RasterInfo& source, std::vector<Colour> palette, std::span<const Path> outputs)
      : bands_(source.bands),
        palette_(std::move(palette)),
        classes_(create_raster(outputs[0], {is_named_tiff(outputs[0]) ? RasterFormat::tiff : RasterFormat::png,
                                            source.size, 1, SampleType::uint8, palette_, source.georeferencing})),
        overlay_(create_raster(outputs[1], {RasterFormat::png, source.size, 3})),
        blended_(size_t{3} * source.size.width),
        counts_(palette_.size()) {}

  void add_row(const uint8_t* pixels, const uint8_t* classes) {
    for (size_t x = 0; x < blended_.size() / 3; ++x) {
      ++counts_[classes[x]];
      for (size_t band = 0; band < 3; ++band) {
        blended_[3 * x + band] = (pixels[x * bands_ + (bands_ >= 3 ? band : 0)] + palette_[classes[x]][band] + 1) / 2;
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
  size_t bands_;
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
  const auto raster = with_context(input, [&] { return open_bands(input); });
  const RasterInfo& info = raster->info();
  if (info.bands < std::ranges::max(settings_.bands)) {
    bad_input("{} has {}, but the model was trained on the bands {} of {}", input.string(),
              format_count(info.bands, "band"), settings_.bands, data_bands_);
  }
  const std::vector<Window> rows = windows(info.size.height);
  constexpr int64_t kMostStripBytes = int64_t{1} << 32;
  if (static_cast<int64_t>(info.row_bytes()) > kMostStripBytes / rows.front().end) {
    bad_input("{} is {} pixels wide, too wide to hold a row of tiles; cut it into columns", input.string(),
              info.size.width);
  }
  Strip strip(*raster, rows.front().end);
  Painter painter(info, data_classes_.palette(classes_), outputs);
  for (const Window& down : rows) {
    const Image& pixels = with_context(input, [&]() -> const Image& { return strip.move_to(down); });
    Image selected = select_bands(pixels, settings_.bands);
    const at::Tensor on_device =
        at::from_blob(selected.row(0), {selected.size.height, selected.size.width, selected.channels}, at::kByte)
            .to(model.options().device());
    const at::Tensor classes = at::empty({down.own_end - down.own_begin, info.size.width}, on_device.options());
    for (const Window& across : windows(info.size.width)) {
      const at::Tensor logits = tile_logits(model, on_device, down, across);
      check_prediction_is_finite(logits, input);
      classes.slice(1, across.own_begin, across.own_end).copy_(likeliest_classes(logits));
    }
    const at::Tensor on_host = classes.cpu();
    for (int y = down.own_begin; y < down.own_end; ++y) {
      painter.add_row(pixels.row(y - down.begin), on_host[y - down.own_begin].const_data_ptr<uint8_t>());
    }
  }
  return fmt::format("{}x{}, {}", info.size.width, info.size.height, describe_largest(painter.commit(), data_classes_));
}

// The middle tile: the image, the truth and the prediction.
Illustration Segmentation::illustrate(Model& model, const Reader& reader, const Draw& draw) const {
  Scene scene = load(reader, draw).scene;
  const auto middle = [&](int length) {
    const Window window = windows(length)[windows(length).size() / 2];
    return Window{.begin = window.begin, .end = window.end, .own_begin = window.begin, .own_end = window.end};
  };
  const auto [width, height] = scene.image.size;
  const auto [down, across] = std::pair(middle(height), middle(width));
  const int bands = scene.image.channels;
  const at::Tensor strip = at::from_blob(scene.image.row(down.begin), {down.end - down.begin, width, bands}, at::kByte);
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
