#include "lib/families/classification/family.h"

#include <ATen/ATen.h>

#include "lib/core/error.h"
#include "lib/core/unicode.h"
#include "lib/data/bands.h"
#include "lib/families/classification/import/importers.h"
#include "lib/families/classification/metrics.h"
#include "lib/family/averages.h"
#include "lib/family/generated_data.h"
#include "lib/ops/pixels.h"

namespace lockstep::classification {
namespace {

enum Count { kSamples, kTop1, kTop5, kCounts };
enum Column { kLoss, kLabel, kPredicted, kInTop5, kColumns };

at::Tensor summed_cross_entropy(const at::Tensor& logits, const at::Tensor& labels, double smoothing) {
  return at::cross_entropy_loss(logits, labels, /*weight=*/{}, at::Reduction::Sum, /*ignore_index=*/-100, smoothing);
}

/// The classes with the k largest logits.
at::Tensor leaders(const at::Tensor& logits, int64_t k) {
  return std::get<1>(logits.detach().topk(std::min(k, logits.size(1)), /*dim=*/1));
}

/// How many labels are among the k largest logits.
at::Tensor count_hits(const at::Tensor& logits, const at::Tensor& labels, int64_t k) {
  return leaders(logits, k).eq(labels.unsqueeze(1)).sum();
}

}  // namespace

std::vector<Importer> Classification::importers() {
  return with_review(
      review(), {idx_importer(), image_folder_importer(), image_list_importer(), imagenet_importer(), hdf5_importer()});
}

std::unique_ptr<Items> Classification::generate(const Settings& settings, const std::string& split) {
  // Unless told otherwise, make what the model and the transforms expect.
  const GeneratorSettings& given = settings.generated;
  const int64_t side = settings.train.random_resized_crop.value_or(settings.train.random_crop.value_or(32));
  return generate_images({.samples = generated_samples(given, split == "train"),
                          .classes = given.classes.value_or(settings.model.classes.value_or(10)),
                          .side = given.size.value_or(side),
                          .channels = given.channels.value_or(settings.model.channels.value_or(3)),
                          .key = generated_key(given, split == "train")});
}

Classification::Classification(Settings& settings, const Description& training_data)
    : class_names_(Classes::of(training_data).names),
      depth_(Depth::of(training_data)),
      readable_names_(training_data.readable_class_names()) {
  settings.resolve(training_data);
  settings_ = settings;
  classes_ = settings.model.classes.value();
  channels_ = static_cast<int>(settings.model.channels.value());
}

void Classification::check(const Reader& reader) const {
  const Classes classes = Classes::of(reader.description());
  if (classes.count > classes_) {
    bad_input("{} has labels up to {}, out of range for model.classes={}; raise model.classes", reader.name(),
              classes.count - 1, classes_);
  }
  for (size_t label = 0; label < std::min(classes.names.size(), class_names_.size()); ++label) {
    if (composed(classes.names[label]) != composed(class_names_[label])) {
      bad_input(
          "in {} class {} is '{}', but in the training data it is '{}'; pack both splits into one folder, or pack them "
          "with the same --classes",
          reader.name(), label, classes.names[label], class_names_[label]);
    }
  }
  check_same_scale(Depth::of(reader.description()), depth_, reader.name());
  // Files are decoded to any number of channels, and one band at full depth is repeated.
  const bool adapts =
      holds_files(reader.description()) || reader.description().attributes.value("band_mean", Json()).size() == 1;
  if (const int64_t channels = channels_of(reader.description()); channels != channels_ && !adapts) {
    bad_input("{} has images of {} channels, but model.channels is {}", reader.name(), channels, channels_);
  }
}

Classification::Sample Classification::transform(Array stored, const Depth& depth, Purpose purpose, Key key,
                                                 double progress) const {
  const bool training = purpose == Purpose::train;
  const Transforms transforms = (training ? settings_.train : settings_.val).at_progress(progress);
  // Scores are compared with other programs', so validation decodes at full scale.
  if (!depth.is_full())
    return {.image = transforms.apply(std::move(stored), channels_, key, training), .purpose = purpose};
  if (stored.shape[2] != 1 && stored.shape[2] != channels_)
    bad_input("the image has {} bands, but the model takes {}", stored.shape[2], channels_);
  const at::Tensor values = values_of_pixels(stored, depth).expand({-1, -1, channels_});
  Sample sample{.purpose = purpose,
                .values = transforms.apply(standardise(values, settings_.mean, settings_.deviation), key)};
  sample.image.size = {static_cast<int>(sample.values.size(1)), static_cast<int>(sample.values.size(0))};
  sample.image.channels = channels_;
  return sample;
}

Classification::Sample Classification::load(const Reader& reader, const Draw& draw) const {
  const auto stored = reader.open(draw.index);
  const int64_t label = stored->read("label").integer();
  Array image = stored->read("image");
  try {
    if (label < 0 || label >= classes_) bad_input("the label {} is out of range for model.classes={}", label, classes_);
    Sample sample = transform(std::move(image), depth_.is_full() ? Depth::of(reader.description()) : depth_,
                              draw.purpose, draw.key, draw.progress);
    sample.label = label;
    if (draw.purpose == Purpose::train) sample.mixing = settings_.mixing.draw(sample.image.size, draw.key);
    return sample;
  } catch (const InputError& error) {
    const std::string name = holds_files(reader.description()) ? fmt::format(" ({})", stored->read("name").text()) : "";
    bad_input("{}{}: {}", stored->where(), name, error.what());
  }
}

Batch Classification::collate(std::span<const Sample> samples) {
  const Image& first = samples.front().image;
  const bool is_deep = samples.front().values.defined();
  const at::Tensor images = at::empty({std::ssize(samples), first.size.height, first.size.width, first.channels},
                                      is_deep ? at::kFloat : at::kByte);
  const at::Tensor labels = at::empty({std::ssize(samples)}, at::kLong);
  auto* pixels = static_cast<uint8_t*>(images.data_ptr());
  auto* label = labels.data_ptr<int64_t>();
  for (const Sample& sample : samples) {
    if (sample.image.size != first.size) {
      bad_input("one batch has images of {}x{} and {}x{}; to give them one size, set {}", first.size.width,
                first.size.height, sample.image.size.width, sample.image.size.height,
                sample.purpose == Purpose::train ? "data.train.random_resized_crop"
                                                 : "data.val.resize and data.val.center_crop");
    }
    const ByteView bytes =
        is_deep ? ByteView(static_cast<const uint8_t*>(sample.values.const_data_ptr()), sample.values.nbytes())
                : sample.image.pixels;
    pixels = std::ranges::copy(bytes, pixels).out;
    *label++ = sample.label;
  }
  Batch batch{{{"images", images}, {"labels", labels}}};
  std::vector<MixingDraw> draws(samples.size());
  std::ranges::transform(samples, draws.begin(), &Sample::mixing);
  add_mixing(draws, first.size, batch);
  return batch;
}

std::shared_ptr<Classifier> Classification::make_model() const {
  std::shared_ptr<Model> model = make_classifier(settings_.model);
  const UserModel* const user = model->user_model();
  if (settings_.mixing.mixes() && user != nullptr && user->has_loss() && !user->loss_takes_probabilities()) {
    bad_input(
        "data.train.mixup and cutmix give the loss in model.file a probability for each class; export it with "
        "target=torch.rand(2, {})",
        classes_);
  }
  if (const int64_t side = settings_.train.random_resized_crop.value_or(0);
      settings_.train.start_size && user != nullptr && !user->accepts({2, channels_, side, side})) {
    bad_input("model.file does not take the {} pixels to which images grow from data.train.start_size", side);
  }
  return model;
}

std::vector<std::string> Classification::load_pretrained(Model& model) const {
  if (settings_.model.pretrained.empty()) return {};
  return {load_weights(model, settings_.model)};
}

at::Tensor Classification::normalised_images(const Model& model, const Batch& batch) const {
  if (depth_.is_full())
    return batch["images"].to(model.number_type(), /*non_blocking=*/false, /*copy=*/true).permute({0, 3, 1, 2});
  return ops::normalise_pixels(batch["images"], settings_.mean, settings_.deviation, model.number_type());
}

at::Tensor Classification::logits(Model& model, const Batch& batch) const {
  return model.forward(normalised_images(model, batch), batch.keys).to(model.number_type());
}

LossLayout Classification::loss_layout() { return {.terms = {{"loss"}, {"top1", 0}, {"top5", 0}}, .replayable = true}; }

at::Tensor Classification::mixed_targets(const Batch& batch, at::ScalarType type) const {
  const at::Tensor& labels = batch["labels"];
  return mix_targets(labels.unsqueeze(1).eq(at::arange(classes_, labels.options())).to(type), batch);
}

at::Tensor Classification::sum_loss(const at::Tensor& logits, const Batch& batch) const {
  const ClassLoss& loss = settings_.loss;
  const double smoothing = settings_.label_smoothing;
  if (loss.is_plain() && !settings_.mixing.mixes())
    return summed_cross_entropy(logits, batch["labels"], smoothing) * loss.cross_entropy_weight;
  const at::Tensor targets =
      mixed_targets(batch, logits.scalar_type()) * (1 - smoothing) + smoothing / static_cast<double>(classes_);
  const Sums sums = loss.sum(logits.unsqueeze(2), targets.unsqueeze(2));
  at::Tensor total = sums.at("ce") * loss.cross_entropy_weight;
  for (const auto& [name, weight] : loss.further_terms()) total = total.add(sums.at(name), weight);
  return total;
}

Sums Classification::measure(Model& model, const Batch& batch) const {
  const at::Tensor images = mix_images(normalised_images(model, batch), batch);
  const auto loss_of = [&](const at::Tensor& logits) { return sum_loss(logits.to(model.number_type()), batch); };
  const auto with_hits = [&](const at::Tensor& loss, const at::Tensor& logits) -> Sums {
    return {{"loss", loss},
            {"top1", count_hits(logits, batch["labels"], 1)},
            {"top5", count_hits(logits, batch["labels"], 5)}};
  };
  if (const UserModel* user = model.user_model(); user != nullptr && user->has_loss()) {
    const auto [sum, logits] = settings_.mixing.mixes()
                                   ? user->loss_of_masks(images, batch.keys, mixed_targets(batch, model.number_type()))
                                   : user->loss(images, batch.keys, batch["labels"]);
    return with_hits(sum, logits);
  }
  const auto [output, auxiliary] = model.forward_all(images, batch.keys);
  return with_hits(
      auxiliary.defined() ? loss_of(output).add(loss_of(auxiliary), settings_.auxiliary_weight) : loss_of(output),
      output);
}

Terms Classification::loss(const Sums& sums, const Counts& counts) { return means_over_samples(sums, counts); }

// After those counts, the samples of each class and then its hits.
ScoreLayout Classification::score_layout() const {
  return {kCounts + 2 * classes_, kColumns, {{"top1"}, {"top5"}, {"loss", false}}};
}

at::Tensor Classification::averaged_logits(std::span<Model* const> models, const Batch& batch,
                                           std::vector<at::Tensor>* embeddings) const {
  const at::ScalarType type = models.front()->number_type();
  const at::Tensor images = normalised_images(*models.front(), batch);
  std::vector<at::Tensor> all;
  for (Model* model : models) {
    const auto [logits, features] = embeddings != nullptr ? model->forward_with_embeddings(images)
                                                          : std::pair(model->forward(images, batch.keys), at::Tensor());
    all.push_back(logits.to(type));
    if (features.defined()) embeddings->push_back(features);
    if (settings_.mirror) all.push_back(model->forward(images.flip(3), batch.keys).to(type));
  }
  return average_as_probabilities(all, /*class_axis=*/1);
}

// Without smoothing, so that the loss of one checkpoint does not depend on how it was trained.
MetricTotals Classification::score_logits(const at::Tensor& logits, const Batch& batch) const {
  const at::Tensor& labels = batch["labels"];
  const at::Tensor of_class = labels.unsqueeze(1).eq(at::arange(classes_, labels.options()));
  const at::Tensor predicted = leaders(logits, 1);
  const at::Tensor is_hit = predicted.eq(labels.unsqueeze(1));
  const at::Tensor in_top5 = leaders(logits, 5).eq(labels.unsqueeze(1)).sum(1);
  const at::Tensor losses = at::cross_entropy_loss(logits.to(at::kDouble), labels, /*weight=*/{}, at::Reduction::None);
  return {at::cat({at::stack({at::full({}, batch.samples, labels.options()), is_hit.sum(), in_top5.sum()}),
                   of_class.sum(0), of_class.logical_and(is_hit).sum(0)}),
          at::cat({losses.unsqueeze(1), at::stack({labels, predicted.squeeze(1), in_top5}, 1).to(at::kDouble)}, 1)};
}

MetricTotals Classification::score(Model& model, const Batch& batch) const {
  return score_logits(averaged_logits(std::array{&model}, batch), batch);
}

MetricTotals Classification::score_ensemble(const Ensemble<Model>& models, const Batch& batch) const {
  return score_logits(averaged_logits(models, batch), batch);
}

Json Classification::summarise(const MetricTotals& totals) {
  const auto mean = [&](const at::Tensor& sum) { return sum.item<double>() / totals.counts[kSamples].item<double>(); };
  const at::Tensor by_class = totals.counts.slice(0, kCounts).view({2, -1}).to(at::kDouble);
  const auto column = [&](Column number) { return totals.rows.select(1, number); };
  Json details = {{"class_top1", list_class_metrics(by_class[1] / by_class[0])}};
  if (totals.rows.size(1) == kColumns) {
    details = describe_answers({column(kLabel), column(kPredicted), column(kInTop5), column(kLoss)}, by_class.size(1));
  }
  return {{"loss", mean(column(kLoss).sum())},
          {"top1", mean(totals.counts[kTop1])},
          {"top5", mean(totals.counts[kTop5])},
          {kScoreDetails, details}};
}

}  // namespace lockstep::classification
