#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include <numeric>

#include "lib/core/notices.h"
#include "lib/families/fields/import/sources.h"
#include "lib/families/fields/metrics.h"
#include "lib/family/score_details.h"

namespace lockstep::fields {
namespace {

using grids::Block;

/// Other families' predictions may be HDF5 files too.
bool is_prediction(const Path& path, bool /*is_alone*/) try {
  if (!is_named_like_arrays(path)) return false;
  const auto file = grids::open_arrays(path, 1);
  const bool is_cloud = file->contains("data") && file->shape("data").size() == 2 &&
                        !file->attributes("data").contains(grids::kLayoutAttribute);
  return !is_cloud && !file->contains("logits") && !file->contains("argoverse_forecasting");
} catch (const InputError&) {
  return path.extension() == ".nc";
}

/// The variables that trainer predict has written, or else all with two or more axes.
grids::Choice choose_variables(const Path& path, const ScoreRequest& request) {
  const auto file = grids::open_arrays(path, 1);
  const std::vector<std::string> all = grids::list_variables(*file);
  const auto layout_of = [&](const std::string& name) {
    return file->attributes(name).value(grids::kLayoutAttribute, Json());
  };
  const bool is_ours = std::ranges::any_of(all, [&](const std::string& name) { return !layout_of(name).is_null(); });
  grids::Choice choice{grids::split_names(request.option("targets").value_or("")), 0,
                       grids::GivenAxes(request.option("axes").value_or(""))};
  for (const std::string& name : request.option("targets") ? std::vector<std::string>() : all) {
    const bool is_bounds = name.ends_with("_bnds") || name.ends_with("_bounds");
    const bool is_wanted = is_ours ? !layout_of(name).is_null() : file->shape(name).size() > 1 && !is_bounds;
    if (is_wanted && std::ranges::count(choice.names, grids::base_name(name)) == 0)
      choice.names.push_back(grids::base_name(name));
  }
  if (choice.names.empty()) bad_input("{} has no variable to score; name some with --targets", path.string());
  choice.inputs = choice.names.size();
  return choice;
}

struct Totals {
  std::vector<std::string> channels;
  std::vector<std::string> names;
  /// For each frame, [1, kMetrics, channels] of the prediction and of persistence; for numbers, the prediction and
  /// truth.
  std::array<std::vector<at::Tensor>, 2> frames;
  std::vector<int64_t> leads;  ///< Of each frame of a rollout.
  bool has_latitudes = false;
  bool has_numbers = false;
};

/// The label's time step for each predicted one, or -1.
std::vector<int64_t> match_steps(const Block& predicted, const Block& labels, const FilePair& pair) {
  const std::vector<double> first = predicted.variables[0].stored.numbers(grids::kFirstStepAttribute);
  const bool have_dates = predicted.has_dates && labels.has_dates;
  if (!have_dates && first.empty() && predicted.steps != labels.steps)
    bad_input("{} has {} time steps and {} has {}, and no dates tell which belong together", pair.prediction.string(),
              predicted.steps, pair.label.string(), labels.steps);
  const double tolerance = std::max(grids::usual_interval(labels.times) / 8, 1e-3);
  std::vector<int64_t> steps(predicted.steps);
  for (int64_t step = 0; step < predicted.steps; ++step) {
    steps[step] = have_dates
                      ? std::ranges::lower_bound(labels.times, predicted.times[step] - tolerance) - labels.times.begin()
                      : step + (first.empty() ? 0 : static_cast<int64_t>(first[0]));
    if (steps[step] >= labels.steps || (have_dates && labels.times[steps[step]] > predicted.times[step] + tolerance))
      steps[step] = -1;
  }
  return steps;
}

void compare(const Block& predicted, const Block& labels, const FilePair& pair, Totals& totals) {
  std::vector<std::string> channels;
  for (size_t i = 0; i < predicted.variables.size(); ++i) {
    const grids::Variable& own = predicted.variables[i];
    if (predicted.grid != labels.grid || predicted.samples != labels.samples ||
        own.channels() != labels.variables[i].channels())
      bad_input("'{}' has the shape {} in {}, but {} in {}", own.name, own.stored.shape, pair.prediction.string(),
                labels.variables[i].stored.shape, pair.label.string());
    std::ranges::move(grids::VariableForm::of(predicted, own).channel_names(), std::back_inserter(channels));
  }
  if (!totals.channels.empty() && channels != totals.channels)
    bad_input("{} has the channels {}, but earlier files have {}", pair.prediction.string(), channels, totals.channels);
  if (!predicted.latitudes.empty() && !labels.latitudes.empty() &&
      !at::tensor(predicted.latitudes).allclose(at::tensor(labels.latitudes), 0, 1e-3))
    bad_input("{} and {} have different latitudes", pair.prediction.string(), pair.label.string());
  totals.channels = channels;
  totals.has_numbers = predicted.grid.empty();
  totals.has_latitudes = labels.latitude_axis >= 0;
  const at::Tensor weights = totals.has_latitudes ? latitude_weights(at::tensor(labels.latitudes), labels.latitude_axis,
                                                                     std::ssize(labels.grid))
                                                  : at::Tensor();
  std::vector<size_t> variables(predicted.variables.size());
  std::iota(variables.begin(), variables.end(), 0);
  const std::vector<double> rollout = predicted.variables[0].stored.numbers(grids::kRolloutAttribute);
  const std::vector<int64_t> steps = match_steps(predicted, labels, pair);
  if (std::ranges::count(steps, -1) > 0)
    note_warning("steps without labels", pair.prediction,
                 fmt::format("{} of its time steps have no label", std::ranges::count(steps, -1)));

  for (int64_t i = 0; i < predicted.samples * predicted.steps; ++i) {
    const int64_t step = i % predicted.steps;
    if (steps[step] < 0) continue;
    const auto read = [&](const Block& block, int64_t at_step) {
      Array frame = read_frame(block, variables, i / predicted.steps, at_step);
      return view_of(frame).unsqueeze(0).to(at::kDouble);
    };
    const at::Tensor own = read(predicted, step);
    const at::Tensor truth = read(labels, steps[step]);
    if ((own.isnan() & ~truth.isnan()).any().item<bool>())
      note_warning("missing predictions", pair.prediction,
                   "some cells have a label but no prediction, and count in no metric");
    if (!rollout.empty() && own.isnan().all().item<bool>()) continue;
    totals.names.push_back(
        fmt::format("{}, {}sample {}, step {}", pair.name, predicted.group, i / predicted.steps, steps[step]));
    totals.frames[0].push_back(totals.has_numbers ? own : measure_errors(own, truth, weights));
    if (totals.has_numbers) totals.frames[1].push_back(truth);
    if (rollout.empty()) continue;
    const int64_t lead = rollout[0] != 0 ? step : 0;
    if (rollout[0] != 0) totals.leads.push_back(lead);
    const int64_t known = steps[step] - lead - 1;
    totals.frames[1].push_back(
        measure_errors(known >= 0 ? read(labels, known) : at::full_like(truth, NAN), truth, weights));
  }
}

void add_file(const FilePair& pair, const ScoreRequest& request, Totals& totals) {
  grids::Choice choice = choose_variables(pair.prediction, request);
  choice.needs_grid = false;
  const grids::GridFile predicted(pair.prediction, choice);
  // Plain arrays of labels are read like the predictions.
  for (const grids::Variable& variable : predicted.blocks[0].variables) {
    if (std::ranges::count(variable.stored.dimensions, "") > 0) choice.axes.add(variable.name, variable.layout);
  }
  const grids::GridFile labels(pair.label, choice);
  if (predicted.blocks.size() != labels.blocks.size())
    bad_input("{} has the variables in {} groups, but {} in {}", pair.prediction.string(), predicted.blocks.size(),
              pair.label.string(), labels.blocks.size());
  for (size_t i = 0; i < labels.blocks.size(); ++i) compare(predicted.blocks[i], labels.blocks[i], pair, totals);
}

Json score(const ScoreRequest& request) {
  Totals totals;
  for (const FilePair& pair : pair_with_labels(request, find_files(request.labels, is_named_like_arrays)))
    add_file(pair, request, totals);
  if (totals.names.empty()) bad_input("no predicted time step has a label in {}", request.labels.string());
  Json scores = {{"samples", totals.names.size()}, {"channel_names", totals.channels}};
  if (totals.has_numbers) add_metrics_of_numbers(scores, at::cat(totals.frames[0]), at::cat(totals.frames[1]));
  for (size_t kind = 0; kind < 2 && !totals.has_numbers && !totals.frames[kind].empty(); ++kind) {
    const at::Tensor errors = at::cat(totals.frames[kind]);
    const std::string prefix = kind == 0 ? "" : "persistence_";
    add_metrics(scores, errors, prefix, totals.has_latitudes);
    if (kind == 0) scores[kScoreDetails] = describe_errors(errors);
    if (std::ssize(totals.leads) != errors.size(0)) continue;
    const at::Tensor leads = at::tensor(totals.leads);
    std::vector<at::Tensor> by_lead;
    for (int64_t lead = 0; lead <= std::ranges::max(totals.leads); ++lead)
      by_lead.push_back(errors.index({leads == lead}).nanmean(2).nanmean(0));
    add_metrics_by_lead(scores, at::stack(by_lead).unsqueeze(0), prefix, totals.has_latitudes);
  }
  for (Json& sample : scores[kScoreDetails]["worst"]) sample["name"] = totals.names.at(sample.at("index"));
  return scores;
}

}  // namespace

FileScorer file_scorer() {
  return {
      is_prediction,
      /*precedence=*/5,
      {{"targets", "For fields, the variables to score, separated by commas (default: all that the predictions have)"},
       {"axes", "For fields, what the axes of plain arrays are, as for trainer pack"}},
      score};
}

}  // namespace lockstep::fields
