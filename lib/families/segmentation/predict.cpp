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
#include "lib/families/segmentation/results.h"
#include "lib/families/segmentation/tiles.h"
#include "lib/family/finite_prediction.h"

namespace lockstep::segmentation {
namespace {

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

/// An image's pixels, one row of tiles at a time.
struct StripSource {
  RasterInfo info;
  Depth depth;
  bool may_have_gaps = false;
  /// Returns [rows of the window, width, bands]. The windows come in order.
  std::function<const Array&(const Window& down)> move_to;
  /// See PixelReader::gaps(). The row is counted within the present window.
  std::function<std::span<const uint8_t>(int row)> gaps = [](int /*row*/) { return std::span<const uint8_t>(); };
};

}  // namespace

class Segmentation::MaskPredictor : public Predictor {
 public:
  MaskPredictor(const Segmentation& family, const Ensemble<Model>& models)
      : family_(family),
        settings_(family.settings_),
        models_(models),
        classes_(family.data_classes_),
        style_{settings_.predict, classes_.palette(family.classes_)} {
    if (family.legend_.contains("names")) classes_.names = family.legend_["names"];
    if (style_.settings.masks == "codes") find_codes(style_.settings.codes);
  }

  PredictionFiles files(const Path& input) const override {
    return is_named_like_an_image(input) ? PredictionFiles{{input}, outputs_of_packed(input.filename())}
                                         : PredictionFiles();
  }

  std::vector<std::string> outputs_of_packed(const Path& name) const override {
    const std::string stem = name.stem();
    std::vector<std::string> outputs{stem + (is_named_tiff(name) ? name.extension().string() : ".png")};
    if (settings_.predict.pictures) outputs.push_back(stem + kOverlayEnding);
    if (settings_.predict.probabilities) outputs.push_back(stem + kProbabilitiesEnding);
    return outputs;
  }

  std::string memory_advice() const override {
    return settings_.predict.largest_component ? "predict.largest_component=false would not hold the whole mask"
                                               : "lower validate.tile, or set validate.blend=false";
  }

  // An image may be larger than memory, so it is read while it is predicted.
  std::vector<std::string> predict(std::span<const PredictionSample> samples) const override {
    return {samples[0].split != nullptr ? predict_packed(samples[0]) : predict_file(samples[0])};
  }

 private:
  void find_codes(std::vector<int64_t>& codes) const {
    if (!codes.empty() && std::ssize(codes) != family_.classes_)
      bad_input("predict.codes has {} values, but the model has {} classes", codes.size(), family_.classes_);
    if (!codes.empty()) return;
    if (family_.legend_.contains("codes")) {
      codes = family_.legend_["codes"].get<std::vector<int64_t>>();
    } else {
      note_warning("no codes", "predict.masks=codes",
                   "the training data records no codes other than the class numbers, so those are written; set "
                   "predict.codes if its masks had others");
    }
    while (std::ssize(codes) < family_.classes_) codes.push_back(std::ssize(codes));
    codes.resize(family_.classes_);
    if (std::ranges::min(codes) < 0 || std::ranges::max(codes) >= UINT16_MAX)
      bad_input("the training masks had the codes {}, but only 0 to 65534 can be written; set predict.codes", codes);
  }

  std::string predict_file(const PredictionSample& sample) const {
    const Path& input = sample.inputs[0];
    const Depth depth = family_.depth_.to_predict();
    PixelReader reader = with_context(input, [&] {
      auto raster = open_raster(input);
      if (raster->info().orientation != 1)
        note("EXIF orientation", input, "turned upright, as its EXIF orientation says");
      note_if_other_type(raster->info(), family_.depth_, input);
      return PixelReader(upright(std::move(raster)), depth, input);
    });
    const int rows = family_.windows(reader.info().size.height).front().end;
    constexpr int64_t kMostStripBytes = int64_t{1} << 32;
    if (static_cast<int64_t>(reader.info().row_bytes()) > kMostStripBytes / rows) {
      bad_input("{} is {} pixels wide, too wide to hold a row of tiles; cut it into columns", input.string(),
                reader.info().size.width);
    }
    Strip strip(reader, rows, depth.type);
    const auto move_to = [&](const Window& down) -> const Array& {
      with_context(input, [&] { strip.move_to(down); });
      return strip.pixels();
    };
    return predict_strips(sample, {reader.info(), depth, reader.may_have_gaps(), move_to,
                                   [&](int row) { return std::span(strip.gaps(row)); }});
  }

  std::string predict_packed(const PredictionSample& sample) const {
    const Depth depth = Depth::of(sample.split->description());
    check_same_scale(depth, family_.depth_, sample.split->name());
    const auto stored = sample.split->open(sample.index);
    const Shape shape = stored->shape("image");
    Array strip;
    const auto move_to = [&](const Window& down) -> const Array& {
      return strip = stored->read_box("image", {down.begin, 0, 0}, {down.end - down.begin, shape[1], shape[2]});
    };
    const RasterInfo info{.size = {static_cast<int>(shape[1]), static_cast<int>(shape[0])},
                          .bands = static_cast<int>(shape[2])};
    return predict_strips(sample, {info, depth, /*may_have_gaps=*/false, move_to});
  }

  void check_bands(int bands, const std::string& name) const {
    if (bands < std::ranges::max(settings_.bands)) {
      bad_input("{} has {}, but the model was trained on the bands {} of {}", name, format_count(bands, "band"),
                settings_.bands, family_.data_bands_);
    }
    if (bands != family_.data_bands_)
      note_warning("other bands", name,
                   fmt::format("it has {}, but the training data has {}; the model receives the bands {}",
                               format_count(bands, "band"), family_.data_bands_, settings_.bands));
  }

  std::string predict_strips(const PredictionSample& sample, const StripSource& source) const {
    check_bands(source.info.bands, sample.name);
    const auto [width, height] = source.info.size;
    const bool is_deep = source.depth.is_full();
    MaskWriter mask(source.info, source.may_have_gaps, style_, sample);
    std::optional<ProbabilityWriter> probabilities;
    if (const auto path = sample.further_output(kProbabilitiesEnding))
      probabilities.emplace(*path, family_.classes_, source.info.size);

    TileJoiner tiles(family_.windows(height), family_.windows(width), settings_.blend);
    for (size_t row = 0; row < tiles.rows().size(); ++row) {
      const Window& down = tiles.rows()[row];
      const Array& pixels = source.move_to(down);
      const at::Tensor values = is_deep ? family_.standardised(values_of_pixels(pixels, source.depth)) : at::Tensor();
      const Image shown = is_deep ? draw_standardised(values) : as_image(pixels);
      Image selected = is_deep ? Image() : select_bands(shown, settings_.bands);
      const at::Tensor strip = (is_deep ? values : view_of(selected)).to(models_.front()->options().device());
      const auto [top, bottom] = tiles.finished_by(row);
      const at::Tensor classes = at::empty({bottom - top, width}, strip.options().dtype(at::kByte));
      tiles.add_row(
          row, [&](const Window& across) { return family_.tile_logits(models_, strip, across); },
          [&](const TileJoiner::Block& block) {
            check_prediction_is_finite(block.logits, sample.name);
            block.part_of(classes, block.top).copy_(likeliest_classes(block.logits));
            if (probabilities) probabilities->add(block.logits, block.top, block.left);
          });
      const at::Tensor on_host = classes.cpu();
      for (int y = top; y < bottom; ++y) {
        auto* const labels = on_host[y - top].data_ptr<uint8_t>();
        for (size_t x = 0; const uint8_t is_gap : source.gaps(y - down.begin)) {
          if (is_gap != 0) labels[x] = kIgnored;
          ++x;
        }
        mask.add_row(shown.row(y - down.begin), shown.channels, labels);
      }
    }
    if (probabilities) probabilities->commit();
    return fmt::format("{}x{}, {}", width, height, describe_largest(mask.commit(), classes_));
  }

  const Segmentation& family_;
  const Settings& settings_;
  const Ensemble<Model>& models_;
  Classes classes_;
  MaskStyle style_;
};

std::unique_ptr<Predictor> Segmentation::make_predictor(const Ensemble<Model>& models) const {
  return std::make_unique<MaskPredictor>(*this, models);
}

PredictionFiles Segmentation::prediction_files(const Path& input) {
  if (!is_named_like_an_image(input)) return {};
  return PredictionFiles::named_after(input,
                                      {is_named_tiff(input) ? input.extension().string() : ".png", kOverlayEnding});
}

std::string Segmentation::predict(const Ensemble<Model>& models, std::span<const Path> inputs,
                                  std::span<const Path> outputs) const {
  return make_predictor(models)->predict_files(inputs, outputs);
}

// The middle tile: the image, the truth and the prediction.
Illustration Segmentation::illustrate(Model& model, const Reader& reader, const Draw& draw) const {
  Sample sample = load(reader, draw);
  Scene& scene = sample.scene;
  if (depth_.is_full()) scene.image = draw_standardised(sample.values);
  const auto middle = [&](int length) { return windows(length)[windows(length).size() / 2]; };
  const auto [width, height] = scene.image.size;
  const auto [down, across] = std::pair(middle(height), middle(width));
  const int bands = scene.image.channels;
  const at::Tensor strip = (depth_.is_full() ? sample.values : view_of(scene.image)).slice(0, down.begin, down.end);
  const at::Tensor predicted = likeliest_classes(tile_logits(std::array{&model}, strip, across).contiguous());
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
