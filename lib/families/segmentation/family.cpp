#include "lib/families/segmentation/family.h"

#include <ATen/ATen.h>

#include <numeric>

#include "lib/core/error.h"
#include "lib/core/long_work.h"
#include "lib/core/unicode.h"
#include "lib/data/bands.h"
#include "lib/families/segmentation/import/pairs.h"
#include "lib/families/segmentation/import/review.h"
#include "lib/families/segmentation/metrics.h"
#include "lib/families/segmentation/tiles.h"
#include "lib/family/generated_data.h"
#include "lib/ops/pixels.h"

namespace lockstep::segmentation {
namespace {

std::string image_key(int64_t sample) { return fmt::format("image {}", sample); }
std::string mask_key(int64_t sample) { return fmt::format("mask {}", sample); }

/// uint8 [height, width, channels], with the image in its upper left corner.
void paste(const Image& image, const at::Tensor& canvas, uint8_t fill) {
  auto* const out = canvas.data_ptr<uint8_t>();
  if (static_cast<size_t>(canvas.numel()) > image.pixels.size()) std::fill_n(out, canvas.numel(), fill);
  for (int y = 0; y < image.size.height; ++y) std::copy_n(image.row(y), image.row_bytes(), out + y * canvas.stride(0));
}

Batch collate_whole(std::span<const Segmentation::Sample> samples) {
  Batch batch;
  for (int64_t i = 0; i < std::ssize(samples); ++i) {
    const auto& [image, mask] = samples[i].scene;
    const at::Tensor& values = samples[i].values;
    batch.tensors[image_key(i)] =
        values.defined() ? values : at::empty({image.size.height, image.size.width, image.channels}, at::kByte);
    if (!values.defined()) paste(image, batch[image_key(i)], 0);
    paste(mask, batch.tensors[mask_key(i)] = at::empty({mask.size.height, mask.size.width}, at::kByte), 0);
  }
  return batch;
}

}  // namespace

std::vector<Importer> Segmentation::importers() {
  return with_review(review(), {masks_importer(), flair_importer(), hdf5_importer()});
}

std::unique_ptr<Items> Segmentation::generate(const Settings& settings, const std::string& split) {
  const GeneratorSettings& given = settings.generated;
  return generate_scenes({.samples = generated_samples(given, split == "train"),
                          .classes = given.classes.value_or(settings.model.classes.value_or(6)),
                          .side = static_cast<int>(given.size.value_or(settings.train.crop)),
                          .bands = static_cast<int>(given.bands),
                          .key = generated_key(given, split == "train")});
}

Segmentation::Segmentation(Settings& settings, const Description& training_data)
    : data_bands_(bands_of(training_data)),
      data_classes_(Classes::of(training_data)),
      depth_(Depth::of(training_data)),
      legend_(training_data.legend) {
  settings.resolve(training_data);
  settings_ = settings;
  classes_ = settings.model.classes.value();
  std::iota(labels_.begin(), labels_.end(), 0);
  for (const int64_t label : settings.ignore) labels_[label] = kIgnored;
  for (const double value : settings.mean) mean_.push_back(value / 255);
  for (const double value : settings.deviation) deviation_.push_back(value / 255);
}

void Segmentation::check(const Reader& reader) const {
  if (const int bands = bands_of(reader.description()); bands < std::ranges::max(settings_.bands)) {
    bad_input("{} has {} bands, but data.bands includes band {}", reader.name(), bands,
              std::ranges::max(settings_.bands));
  }
  check_same_scale(Depth::of(reader.description()), depth_, reader.name());
  const Classes classes = Classes::of(reader.description());
  for (size_t label = 0; label < std::min(classes.names.size(), data_classes_.names.size()); ++label) {
    if (composed(classes.names[label]) != composed(data_classes_.names[label])) {
      bad_input(
          "in {} class {} is '{}', but in the training data it is '{}'; pack both splits with the same --classes or "
          "--mapping",
          reader.name(), label, classes.names[label], data_classes_.names[label]);
    }
  }
  check_labels(reader);
}

void Segmentation::check_labels(const Reader& reader) const {
  const int64_t count = Classes::of(reader.description()).count;
  const std::vector<double> shares =
      reader.description().attributes.value("class_shares", std::vector<double>(count, 1));
  for (int64_t label = classes_; label < count; ++label) {
    if (shares.at(label) == 0 || labels_[label] == kIgnored) continue;
    for (int64_t index = 0; index < reader.size(); ++index) {
      const auto stored = reader.open(index);
      if (std::ranges::count(stored->read("mask").bytes, label) == 0) continue;
      bad_input(
          "{}: the mask of {} has the class {}, out of range for model.classes={}; to leave it out, add it to "
          "data.ignore",
          reader.name(), stored->read("name").text(), label, classes_);
    }
  }
}

Segmentation::Sample Segmentation::load(const Reader& reader, const Draw& draw) const {
  const auto stored = reader.open(draw.index);
  if (depth_.is_full()) {
    const Depth stored_depth = Depth::of(reader.description());
    const Standardiser standardise = [&](const Array& pixels) {
      return standardised(values_of_pixels(pixels, stored_depth));
    };
    auto [values, mask] = draw.purpose == Purpose::train
                              ? settings_.train.apply(*stored, labels_, draw.key, standardise)
                              : read_scene(*stored, labels_, standardise);
    return {{.mask = std::move(mask)}, draw.purpose, values};
  }
  Scene scene = draw.purpose == Purpose::train ? settings_.train.apply(*stored, labels_, draw.key)
                                               : read_scene(*stored, whole_box(*stored), labels_);
  scene.image = select_bands(std::move(scene.image), settings_.bands);
  return {std::move(scene), draw.purpose};
}

Batch Segmentation::collate(std::span<const Sample> samples) const {
  if (samples.front().purpose != Purpose::train) return collate_whole(samples);
  const int64_t side = settings_.train.crop;
  const Shape shape{std::ssize(samples), side, side, std::ssize(settings_.bands)};
  const at::Tensor images = depth_.is_full() ? at::zeros(shape, at::kFloat) : at::empty(shape, at::kByte);
  const at::Tensor masks = at::empty({std::ssize(samples), side, side}, at::kByte);
  std::vector<int64_t> extents;
  int64_t pixels = 0;
  for (int64_t i = 0; i < std::ssize(samples); ++i) {
    const auto& [image, mask] = samples[i].scene;
    if (depth_.is_full()) {
      images[i].slice(0, 0, mask.size.height).slice(1, 0, mask.size.width).copy_(samples[i].values);
    } else {
      paste(image, images[i], 0);
    }
    paste(mask, masks[i], kIgnored);
    extents.insert(extents.end(), {mask.size.height, mask.size.width});
    pixels += std::ssize(mask.pixels) - std::ranges::count(mask.pixels, kIgnored);
  }
  return {{{"images", images}, {"masks", masks}, {"extents", at::tensor(extents).view({-1, 2})}}, {pixels}};
}

at::Tensor Segmentation::standardised(const at::Tensor& values) const {
  return standardise(values.index_select(2, at::tensor(settings_.bands) - 1), settings_.mean, settings_.deviation);
}

at::Tensor Segmentation::normalise(Model& model, const at::Tensor& images) const {
  // A copy, because the padding is written to it.
  if (depth_.is_full()) return images.to(model.options(), /*non_blocking=*/false, /*copy=*/true).permute({0, 3, 1, 2});
  return ops::normalise_pixels(images, mean_, deviation_, model.options().dtype().toScalarType());
}

Sums Segmentation::measure(Model& model, const Batch& batch) const {
  const at::Tensor images = normalise(model, batch["images"]);
  // Padding is zero after normalising.
  const at::Tensor outside = at::arange(images.size(2), batch["extents"].options()).ge(batch["extents"].unsqueeze(2));
  images.masked_fill_(outside.select(1, 0).unsqueeze(2).logical_or(outside.select(1, 1).unsqueeze(1)).unsqueeze(1), 0);
  static_assert(kIgnored == UserModel::kIgnored);
  if (const UserModel* user = model.user_model(); user != nullptr && user->has_loss())
    return {{"loss", user->loss(images, batch.keys, batch["masks"]).sum}};
  return sum_losses(model.all_heads(images, batch.keys), batch["masks"], settings_, images.scalar_type());
}

std::vector<Window> Segmentation::windows(int64_t length) const {
  return cover_with_windows(static_cast<int>(length), static_cast<int>(settings_.tile.value()), settings_.overlap);
}

// Runs one tile at a time, so that a tile's result does not depend on the other tiles or images.
at::Tensor Segmentation::tile_logits(std::span<Model* const> models, const at::Tensor& strip,
                                     const Window& across) const {
  const at::Tensor pixels =
      normalise(*models.front(), strip.slice(1, across.begin, across.end).unsqueeze(0).contiguous());
  const auto run = [&](Model& model, at::Tensor tile) {
    // An image that is smaller than a tile is padded to a whole one, if the model does not take its size.
    const bool fits = model.user_model() == nullptr || model.user_model()->accepts(tile.sizes());
    const int64_t side = fits ? IsdNet::kShortestSide : settings_.tile.value();
    const auto lack = [&](int axis) { return std::max<int64_t>(0, side - tile.size(axis)); };
    if (lack(2) + lack(3) > 0) tile = at::constant_pad_nd(tile, {0, lack(3), 0, lack(2)});
    const at::Tensor coarse = model.forward(tile).to(tile.scalar_type()).contiguous();
    return at::upsample_bilinear2d(coarse, tile.sizes().slice(2), /*align_corners=*/false)[0]
        .narrow(1, 0, pixels.size(2))
        .narrow(2, 0, pixels.size(3));
  };
  std::vector<std::vector<int64_t>> flips;
  if (settings_.mirror) flips.push_back({-1});
  if (settings_.mirror_vertically) flips.push_back({-2});
  if (flips.size() == 2) flips.push_back({-2, -1});
  std::vector<at::Tensor> all;
  for (Model* model : models) {
    all.push_back(run(*model, pixels));
    for (const std::vector<int64_t>& axes : flips) all.push_back(run(*model, pixels.flip(axes)).flip(axes));
  }
  return average_as_probabilities(all, /*class_axis=*/0);
}

// A row has an image's summed loss, and then its count_overlaps().
ScoreLayout Segmentation::score_layout() const {
  return {classes_ * classes_ + 1, 1 + 3 * classes_, {{"miou"}, {"pixel_accuracy"}, {"loss", false}}};
}

MetricTotals Segmentation::score(Model& model, const Batch& batch) const { return score_ensemble({{&model}}, batch); }

MetricTotals Segmentation::score_ensemble(const Ensemble<Model>& models, const Batch& batch) const {
  const ScoreLayout layout = score_layout();
  const MetricTotals totals{at::zeros({layout.counts}, batch.keys.options()),
                            at::zeros({batch.samples, layout.columns}, models.front()->options().dtype(at::kDouble))};
  for (int64_t i = 0; i < batch.samples; ++i) {
    const at::Tensor& image = batch[image_key(i)];
    const at::Tensor confusion = at::zeros_like(totals.counts);
    const auto score_block = [&](const TileJoiner::Block& block) {
      const at::Tensor mask = block.part_of(batch[mask_key(i)]);
      count_confusion(confusion, mask, likeliest_classes(block.logits), classes_);
      // On a GPU, the loss's own sum over pixels is not deterministic.
      totals.rows[i][0].add_(at::cross_entropy_loss(block.logits.unsqueeze(0), mask.unsqueeze(0).to(at::kLong),
                                                    /*weight=*/{}, at::Reduction::None, kIgnored)
                                 .sum());
    };
    const PartOfLongWork part(i, batch.samples);
    TileJoiner tiles(windows(image.size(0)), windows(image.size(1)), settings_.blend);
    for (size_t row = 0; const Window& down : tiles.rows()) {
      const at::Tensor strip = image.slice(0, down.begin, down.end);
      tiles.add_row(row++, [&](const Window& across) { return tile_logits(models, strip, across); }, score_block);
    }
    totals.counts.add_(confusion);
    totals.rows[i].slice(0, 1).copy_(count_overlaps(confusion.slice(0, 0, -1).view({classes_, classes_})).flatten());
  }
  return totals;
}

Json Segmentation::summarise(const MetricTotals& totals) const {
  const at::Tensor matrix = totals.counts.slice(0, 0, -1).view({classes_, classes_});
  const at::Tensor losses = totals.rows.select(1, 0);
  Json scores = {{"loss", losses.sum().item<double>() / std::max(matrix.sum().item<double>(), 1.0)}};
  scores.update(score_confusion(totals.counts, classes_, settings_.absent_classes));
  if (totals.rows.size(1) > 1) {
    const at::Tensor overlaps = totals.rows.slice(1, 1).unflatten(1, {3, classes_});
    Json& details = scores[kScoreDetails] = describe_images(overlaps, confusion_of(matrix));
    details["standard_error"]["loss"] =
        standard_error(losses.unsqueeze(1), overlaps.select(1, 1).sum(1, /*keepdim=*/true));
  }
  return scores;
}

}  // namespace lockstep::segmentation
