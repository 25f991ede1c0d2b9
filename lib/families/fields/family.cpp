#include "lib/families/fields/family.h"

#include <fmt/ranges.h>

#include "lib/core/long_work.h"
#include "lib/core/notices.h"
#include "lib/family/averages.h"
#include "lib/family/score_details.h"

namespace lockstep::fields {
namespace {

constexpr auto kCount = std::ssize(kMetrics);
constexpr const char* kPersistence = "persistence_";

const Settings& resolved(Settings& settings, const Plan& plan) {
  settings.resolve(plan);
  return settings;
}

/// [N, ...] -> [N]
at::Tensor sum_by_sample(const at::Tensor& values) { return values.flatten(1).sum(1); }

}  // namespace

std::unique_ptr<Reader> Fields::samples_of(const Settings& settings, std::unique_ptr<Reader> records) {
  const int64_t history = Plan::of(records->description()).is_series() ? settings.history : 0;
  return read_windows(std::move(records), history);
}

Fields::Fields(Settings& settings, const Description& training_data)
    : plan_(Plan::of(training_data)),
      settings_(resolved(settings, plan_)),
      scaling_(plan_, settings_),
      has_user_loss_(has_user_loss(settings_.arch, settings_.script)) {}

void Fields::compare_with_training(const Plan& other, const std::string& where) const {
  const auto in_words = [](const Plan& plan) {
    return fmt::format("the inputs {} and the targets {} on a grid of {} axes", channel_names(plan.inputs),
                       channel_names(plan.targets), plan.grid.size());
  };
  if (in_words(other) != in_words(plan_))
    bad_input("{} has {}, but the model was trained with {}", where, in_words(other), in_words(plan_));
  for (size_t i = 0; i < plan_.inputs.size(); ++i) {
    const std::string units = other.inputs[i].attributes.value("units", "");
    if (const std::string usual = plan_.inputs[i].attributes.value("units", "");
        units != usual && !units.empty() && !usual.empty())
      note_warning("other units", where,
                   fmt::format("'{}' is in {}, but was in {} in training; nothing is converted", plan_.inputs[i].name,
                               units, usual));
  }
  if (other.grid != plan_.grid && settings_.arch != "fno") {
    note_warning("other grid", where,
                 fmt::format("the grid has {} cells, but had {} in training; a convolutional network is valid only if "
                             "the cells have the same size, whereas model.arch=fno takes a finer grid too",
                             other.grid, plan_.grid));
  }
  if (other.interval > 0 && plan_.interval > 0 && !grids::follows_evenly(0, other.interval, plan_.interval))
    note_warning("other time step", where,
                 fmt::format("a time step is {:.3g} times as long as in training", other.interval / plan_.interval));
}

void Fields::check(const Reader& reader) const { compare_with_training(Plan::of(reader.description()), reader.name()); }

std::shared_ptr<Network> Fields::make_model() const {
  if (is_user_model(settings_.arch)) return std::make_shared<UserNetwork>(settings_, plan_.has_numbers());
  return (settings_.arch == "fno" ? make_fourier_operator : make_unet)(settings_, plan_.has_numbers());
}

std::vector<std::string> Fields::load_pretrained(Model& model) const {
  if (settings_.pretrained.empty()) return {};
  if (const UserModel* user = model.user_model())
    return {load_pretrained_file(model, user->pretrained_file(settings_.pretrained))};
  return {load_pretrained_file(model, {.path = settings_.pretrained, .heads = {{"head.", "output"}}})};
}

Fields::Sample Fields::load(const Reader& reader, const Draw& draw) const {
  const auto opened = reader.open(draw.index);
  const auto& window = dynamic_cast<const Window&>(*opened);
  const bool trains = draw.purpose == Purpose::train;
  Shape grid = window.shape("inputs");
  grid.erase(grid.begin());
  const Shape size = trains && !settings_.crop.empty() ? settings_.crop : grid;
  Shape corner(grid.size());
  Random random(draw.key);
  for (size_t axis = 0; axis < grid.size(); ++axis) corner[axis] = random.below(grid[axis] - size[axis] + 1);

  // Time steps past the end of the trajectory are missing.
  const auto read = [&](const char* field, size_t channels, int64_t first_step, int64_t steps) {
    Shape box = size;
    Shape box_corner = corner;
    box.insert(box.begin(), static_cast<int64_t>(channels));
    box_corner.insert(box_corner.begin(), 0);
    std::vector<Array> arrays(std::min(steps, window.steps_left - first_step));
    std::vector<at::Tensor> frames;
    for (Array& array : arrays) {
      array = window.step(first_step + std::ssize(frames))->read_box(field, box_corner, box);
      frames.push_back(view_of(array));
    }
    while (std::ssize(frames) < steps) frames.push_back(at::full(box, NAN, at::kFloat));
    return at::stack(frames);
  };
  Array latitudes = window.read("latitudes");
  Sample sample{{"frames", read("inputs", plan_.of_inputs.mean.size(), -history(), std::max<int64_t>(history(), 1))},
                {"coordinates", coordinates_of(grid, corner, size, settings_.coordinates)}};
  if (const int64_t axis = reader.description().attributes.at("latitude_axis");
      !trains && axis >= 0 && !latitudes.bytes.empty())
    sample["weights"] = latitude_weights(view_of(latitudes), axis, std::ssize(grid));
  if (plan_.has_numbers()) {
    Array numbers = window.read("targets");
    sample["targets"] = view_of(numbers).unsqueeze(0).clone();
  } else {
    sample["targets"] = read(plan_.is_series() ? "inputs" : "targets", plan_.of_targets.mean.size(), 0,
                             trains || draw.interim ? 1 : settings_.rollout);
  }
  return sample;
}

Batch Fields::collate(std::span<const Sample> samples) const {
  Batch batch;
  for (const auto& [name, first] : samples.front()) {
    std::vector<at::Tensor> tensors;
    for (const Sample& sample : samples)
      tensors.push_back(sample.contains(name) ? sample.at(name) : at::ones_like(first));
    batch.tensors[name] = at::stack(tensors);
  }
  if (has_user_loss_) return batch;
  const at::Tensor targets = batch["targets"].select(1, 0);
  batch.counts = {count_for_loss(~(plan_.is_series() ? targets - scaling_.last(batch["frames"]) : targets).isnan())
                      .sum()
                      .item<int64_t>()};
  return batch;
}

LossLayout Fields::loss_layout() const {
  return has_user_loss_ ? user_loss_layout() : LossLayout{.terms = {{"loss"}}, .counts = {"valid"}, .replayable = true};
}

at::Tensor Fields::count_for_loss(const at::Tensor& is_valid) const {
  return sum_by_sample(settings_.loss == "relative_l2" ? is_valid.flatten(2).any(2) : is_valid);
}

at::Tensor Fields::sum_loss(const at::Tensor& errors, const at::Tensor& is_valid, const at::Tensor& targets) const {
  const at::Tensor counted = at::where(is_valid, errors, 0);
  if (settings_.loss != "relative_l2") return sum_by_sample(settings_.loss == "mse" ? counted.square() : counted.abs());
  const auto length = [](const at::Tensor& values) { return at::linalg_vector_norm(values.flatten(2), 2, 2); };
  const at::Tensor size = length(at::where(is_valid, targets / scaling_.unit(targets), 0));
  return sum_by_sample(length(counted) / size.masked_fill(size == 0, INFINITY));
}

Sums Fields::measure(Model& model, const Batch& batch) const {
  const at::Tensor frames = batch["frames"].to(model.options());
  const at::Tensor targets = batch["targets"].select(1, 0).to(model.options());
  const at::Tensor inputs = scaling_.inputs(frames, batch["coordinates"]);
  at::Tensor wanted = scaling_.targets(frames, targets);
  if (!has_user_loss_)
    return {{"loss",
             sum_loss(model.forward(inputs, batch.keys).to(model.options()) - wanted, ~wanted.isnan(), targets).sum()}};
  // The user's loss knows no mask, so a missing target takes the model's own prediction, which has no error.
  if (plan_.has_missing_targets) {
    const at::NoGradGuard no_gradients;
    const at::Tensor predicted = model.user_model()->loss_of_masks(inputs, batch.keys, wanted.nan_to_num(0)).logits;
    wanted = at::where(wanted.isnan(), predicted.to(model.options()), wanted);
  }
  return {{"loss", model.user_model()->loss_of_masks(inputs, batch.keys, wanted).sum}};
}

Terms Fields::loss(const Sums& sums, const Counts& counts) const {
  return {{"loss", sums.at("loss") / counts.at(has_user_loss_ ? "samples" : "valid").clamp_min(1)}};
}

// The count says whether there are latitudes. A row has the loss and its count, and then for numbers the prediction and
// the truth. For fields it has the metrics by channel, and for a series also those of persistence and those by lead
// time.
ScoreLayout Fields::score_layout() const {
  const int64_t channels = settings_.outputs.value();
  ScoreLayout layout{1, 2 + kCount * channels, {{channels > 1 ? "vrmse" : "rmse", false}}};
  if (plan_.is_series()) layout.columns = 2 + 2 * kCount * (channels + settings_.rollout);
  if (plan_.has_numbers()) layout.columns = 2 + 2 * channels;
  for (const char* name : kMetrics) {
    if (name != layout.rankings[0].score &&
        (name != kMetrics.back() || (plan_.latitude_axis >= 0 && !plan_.has_numbers())))
      layout.rankings.push_back({name, false});
  }
  layout.rankings.push_back({"loss", false});
  constexpr int64_t kLargeSample = 1 << 24;
  layout.has_large_samples =
      count_elements(plan_.grid) * (settings_.channels.value() + channels * settings_.rollout) > kLargeSample;
  return layout;
}

MetricTotals Fields::score_ensemble(const Ensemble<Model>& models, const Batch& batch) const {
  at::Tensor frames = batch["frames"].to(models[0]->options());
  const at::Tensor targets = batch["targets"].to(frames.scalar_type());
  const at::Tensor truth = targets.select(1, 0);
  at::Tensor predicted = scaling_.predict(models, frames, batch["coordinates"]);
  const at::Tensor errors = (predicted - truth) / scaling_.unit(truth);
  std::vector<at::Tensor> row{sum_loss(errors, ~errors.isnan(), truth), count_for_loss(~errors.isnan())};
  const at::Tensor weights = batch.tensors.contains("weights") ? batch["weights"] : at::Tensor();
  if (plan_.has_numbers()) row.insert(row.end(), {predicted, truth});
  if (!plan_.has_numbers()) row.push_back(measure_errors(predicted, truth, weights));
  if (plan_.is_series()) {
    const at::Tensor persisted = scaling_.last(frames);
    row.push_back(measure_errors(persisted, truth, weights));
    const at::Tensor by_lead = at::full({batch.samples, 2, settings_.rollout, kCount}, NAN, row.back().options());
    for (int64_t lead = 0; targets.size(1) > 1 && lead < targets.size(1); ++lead) {
      report_long_work(static_cast<double>(lead) / static_cast<double>(targets.size(1)));
      if (lead > 0)
        predicted = scaling_.predict(models, frames = Scaling::advance(frames, predicted), batch["coordinates"]);
      for (const int64_t kind : {0, 1})
        by_lead.select(1, kind).select(1, lead).copy_(
            measure_errors(kind == 0 ? predicted : persisted, targets.select(1, lead), weights).nanmean(2));
    }
    row.push_back(by_lead);
  }
  for (at::Tensor& columns : row) columns = columns.to(at::kDouble).reshape({batch.samples, -1});
  return {at::full({1}, weights.defined() ? 1 : 0, batch.keys.options()), at::cat(row, 1)};
}

Json Fields::summarise(const MetricTotals& totals) const {
  const int64_t channels = settings_.outputs.value();
  const at::Tensor sums = totals.rows.narrow(1, 0, 2).sum(0);
  const at::Tensor rows = totals.rows.slice(1, 2);
  Json scores = {{"loss", (sums[0] / sums[1]).item<double>()}, {"channel_names", channel_names(plan_.targets)}};
  if (plan_.has_numbers()) {
    add_metrics_of_numbers(scores, rows.narrow(1, 0, channels), rows.narrow(1, channels, channels));
    return scores;
  }
  const bool has_latitudes = totals.counts.item<int64_t>() > 0;
  const auto errors = [&](int64_t kind) {
    return rows.narrow(1, kind * kCount * channels, kCount * channels).unflatten(1, {kCount, channels});
  };
  add_metrics(scores, errors(0), "", has_latitudes);
  if (plan_.is_series()) {
    add_metrics(scores, errors(1), kPersistence, has_latitudes);
    const at::Tensor by_lead = rows.slice(1, 2 * kCount * channels).unflatten(1, {2, -1, kCount});
    for (int64_t kind = 0; kind < 2 && !by_lead.isnan().all().item<bool>(); ++kind)
      add_metrics_by_lead(scores, by_lead.select(1, kind), kind == 0 ? "" : kPersistence, has_latitudes);
  }
  scores[kScoreDetails] = describe_errors(errors(0));
  return scores;
}

}  // namespace lockstep::fields
