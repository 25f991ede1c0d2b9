#include "lib/families/points/family.h"

#include <ATen/ATen.h>

#include "lib/core/error.h"
#include "lib/families/points/import/sources.h"
#include "lib/family/generated_data.h"
#include "lib/family/pretrained_file.h"

namespace lockstep::points {
namespace {

std::string input_key(int64_t sample) { return fmt::format("input {}", sample); }
std::string target_key(int64_t sample) { return fmt::format("target {}", sample); }

}  // namespace

std::vector<Importer> Points::importers() { return with_review(review(), {clouds_importer(), meshes_importer()}); }

std::unique_ptr<Items> Points::generate(const Settings& settings, const std::string& split) {
  const GeneratorSettings& given = settings.generated;
  const int64_t points = given.points.value_or(settings.transforms.input_points.value_or(512));
  return generate_shapes({.samples = generated_samples(given, split == "train"),
                          .input_points = points,
                          .target_points = settings.transforms.target_points.value_or(Upsampler::kFactor * points),
                          .key = generated_key(given, split == "train")});
}

Points::Points(Settings& settings, const Description& training_data)
    : distance_(settings.chamfer == "squared" ? ops::Distance::squared : ops::Distance::plain),
      training_frame_(Frame::of(training_data)) {
  settings.transforms.resolve(training_data);
  settings_ = settings;
}

void Points::check(const Reader& reader) {
  for (const Field& field : describe({}).fields)
    with_context(reader.name(), [&] { reader.description().field_index(field.name); });
}

std::vector<std::string> Points::load_pretrained(Model& model) const {
  if (settings_.model.pretrained.empty()) return {};
  return {load_pretrained_file(model, {.path = settings_.model.pretrained})};
}

Points::Sample Points::load(const Reader& reader, const Draw& draw) const {
  const auto stored = reader.open(draw.index);
  return {settings_.transforms.apply(*stored, draw), stored->read("category").integer(), draw.purpose};
}

Batch Points::collate(std::span<const Sample> samples) {
  std::vector<at::Tensor> inputs;
  std::vector<at::Tensor> targets;
  std::vector<int64_t> categories;
  for (const Sample& sample : samples) {
    inputs.push_back(sample.clouds.input);
    targets.push_back(sample.clouds.target);
    categories.push_back(sample.category);
  }
  if (samples.front().purpose == Purpose::train)
    return {{{"inputs", at::stack(inputs)}, {"targets", at::stack(targets)}}};
  Batch batch{{{"categories", at::tensor(categories)}}};
  for (int64_t i = 0; i < std::ssize(samples); ++i) {
    batch.tensors[input_key(i)] = inputs[i].unsqueeze(0);
    batch.tensors[target_key(i)] = targets[i].unsqueeze(0);
  }
  return batch;
}

Sums Points::measure(Model& model, const Batch& batch) const {
  const at::Tensor inputs = batch["inputs"].to(model.options());
  return sum_losses(inputs, model.forward(inputs), batch["targets"].to(model.options()), distance_);
}

// A row has the loss terms first, and then the metrics.
ScoreLayout Points::score_layout() {
  ScoreLayout layout = Metrics::layout();
  layout.columns += std::ssize(loss_layout().terms);
  return layout;
}

// Scores one cloud at a time, so that with either model.basis no metric depends on the other clouds of the batch.
MetricTotals Points::score(Model& model, const Batch& batch) const {
  std::vector<at::Tensor> rows;
  for (int64_t i = 0; i < batch.samples; ++i) {
    const at::Tensor input = batch[input_key(i)].to(model.options());
    const at::Tensor target = batch[target_key(i)].to(model.options());
    const Model::Outputs outputs = model.forward(input);
    const Sums sums = sum_losses(input, outputs, target, distance_);
    at::Tensor loss = at::zeros({}, input.options());
    std::vector<at::Tensor> row;
    for (const LossLayout::Term& term : loss_layout().terms) {
      loss = loss.add(sums.at(term.name), term.weight);
      row.push_back(sums.at(term.name).to(at::kDouble).view({1, 1}));
    }
    row.push_back(settings_.metrics.score(input, outputs.dense, target, batch["categories"][i], loss));
    rows.push_back(at::cat(row, 1));
  }
  return {at::zeros({0}, batch.keys.options()), at::cat(rows)};
}

Json Points::summarise(const MetricTotals& totals) {
  const std::vector<LossLayout::Term> terms = loss_layout().terms;
  Json scores = Metrics::summarise(totals.rows.slice(1, std::ssize(terms)));
  for (int64_t i = 0; const LossLayout::Term& term : terms)
    scores[term.name] = totals.rows.select(1, i++).mean().item<double>();
  return scores;
}

}  // namespace lockstep::points
