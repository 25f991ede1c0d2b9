#include "lib/families/forecasting/family.h"

#include <ATen/ATen.h>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/families/forecasting/metrics.h"
#include "lib/family/pretrained_file.h"

namespace lockstep::forecasting {
namespace {

constexpr double kAvoidsZero = 1e-10;

}  // namespace

Forecasting::Forecasting(Settings& settings, const Description& training_data) : horizon_(Horizon::of(training_data)) {
  settings.model.resolve(horizon_);
  // Weights that were never trained on lanes would give meaningless predictions for a scene that has them.
  if (training_data.attributes.value("scenes_with_lanes", 1) == 0) settings.lanes = false;
  settings_ = settings;
  const auto make_own_vectornet = settings.model.is_devkit() ? make_devkit_vectornet : make_vectornet;
  method_ = (settings.model.arch == "lanegcn" ? make_lanegcn : make_own_vectornet)(settings.model);
}

void Forecasting::check_horizon(const Horizon& horizon, const std::string& where) const {
  if (horizon == horizon_) return;
  bad_input("{} has {} observed and {} future steps, but the training data has {} and {}", where, horizon.observed,
            horizon.future, horizon_.observed, horizon_.future);
}

void Forecasting::check(const Reader& reader) const {
  check_horizon(Horizon::of(reader.description()), reader.name());
  if (const int64_t count = reader.description().attributes.value("scenes_without_future", 0); count > 0) {
    bad_input(
        "{} has {} without a future, and such scenes cannot be used for training or evaluation; use trainer predict on "
        "their files",
        reader.name(), format_count(count, "scene"));
  }
}

std::vector<std::string> Forecasting::load_pretrained(Model& model) const {
  std::vector<std::string> lines;
  if (!settings_.lanes) lines.emplace_back("no lanes: the model trains on the tracks only, without a map");
  if (!settings_.model.pretrained.empty())
    lines.push_back(load_pretrained_file(model, {.path = settings_.model.pretrained}));
  return lines;
}

LossLayout Forecasting::loss_layout() const {
  LossLayout layout{.counts = method_->counts, .replayable = true, .pads_batches = true};
  for (const Method::Term& term : method_->terms) layout.terms.push_back({term.name});
  return layout;
}

ScoreLayout Forecasting::score_layout() const {
  ScoreLayout layout{0, std::ssize(kScores) + 2 * std::ssize(method_->terms)};
  for (const char* score : {"min_fde", "min_ade", "miss_rate", "brier_min_fde", "min_fde_1", "loss"})
    layout.rankings.push_back({score, false});
  return layout;
}

Inputs Forecasting::make_inputs(Scene scene, const Draw& draw) const {
  if (!settings_.lanes) scene.graph = {};
  if (const auto radius = settings_.actor_radius) {
    const auto is_far = [&](const Track& track) {
      const Place last = track.places[horizon_.observed - 1];
      return !last.is_present() || last.length() > *radius;
    };
    scene.tracks.erase(std::remove_if(scene.tracks.begin() + 1, scene.tracks.end(), is_far), scene.tracks.end());
  }
  if (settings_.flip && draw.purpose == Purpose::train && Random(make_key(draw.key)).chance(0.5)) scene.mirror();
  Inputs inputs = method_->make_inputs(scene, draw);
  const int64_t steps = settings_.model.future_steps.value();
  Inputs::Table& truth = inputs.table("truth", {steps, 2});
  for (int64_t step = 0; step < steps; ++step) truth.add(scene.agent_at(horizon_.observed + step));
  inputs.table("velocities", {2}).add(recent_velocity(scene));
  return inputs;
}

Inputs Forecasting::load(const Reader& reader, const Draw& draw) const {
  return make_inputs(Scene::read(*reader.open(draw.index), horizon_, method_->needs_edges && settings_.lanes), draw);
}

// If the forward pass computes a term's divisor, the term is divided within its micro-batch, and the micro-batch is
// then weighted by its number of samples.
Sums Forecasting::measure(Model& model, const Batch& batch) const {
  Sums sums = model.forward(batch).sums;
  for (const auto& [name, divisor] : method_->terms) {
    if (sums.contains(divisor)) sums[name] = sums[name] / (sums[divisor] + kAvoidsZero) * batch.samples;
  }
  return sums;
}

Terms Forecasting::loss(const Sums& sums, const Counts& counts) const {
  Terms terms;
  for (const auto& [name, divisor] : method_->terms)
    terms[name] = sums.at(name) / (counts.at(sums.contains(divisor) ? "samples" : divisor) + kAvoidsZero);
  return terms;
}

// Returns a row for each scene. The batch's first row also holds each loss term's sum and divisor.
MetricTotals Forecasting::score(Model& model, const Batch& batch) const {
  const Forecast forecast = model.forward(batch);
  const at::Tensor scores = score_forecast(forecast, batch["truth"], batch["velocities"]);
  std::vector<at::Tensor> sums;
  for (const auto& [name, divisor] : method_->terms) {
    const auto count = static_cast<size_t>(std::ranges::find(method_->counts, divisor) - method_->counts.begin());
    sums.push_back(forecast.sums.at(name).to(at::kDouble));
    sums.push_back(
        forecast.sums.contains(divisor)
            ? forecast.sums.at(divisor).to(at::kDouble)
            : at::full({}, count < batch.counts.size() ? batch.counts[count] : batch.samples, scores.options()));
  }
  return {at::zeros({0}, batch.keys.options()),
          at::cat({scores, at::pad(at::stack(sums).unsqueeze(0), {0, 0, 0, batch.samples - 1})}, 1)};
}

Json Forecasting::summarise(const MetricTotals& totals) const {
  const at::Tensor sums = totals.rows.sum(0);
  const at::Tensor terms = sums.slice(0, kScores.size()).view({static_cast<int64_t>(method_->terms.size()), 2});
  Json scores = {{"loss", (terms.select(1, 0) / (terms.select(1, 1) + kAvoidsZero)).sum().item<double>()}};
  scores.update(summarise_scenes(totals.rows));
  return scores;
}

}  // namespace lockstep::forecasting
