#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include <numeric>

#include "lib/core/long_work.h"
#include "lib/core/text.h"
#include "lib/families/fields/family.h"
#include "lib/family/finite_prediction.h"
#include "lib/imaging/field_picture.h"

namespace lockstep::fields {
namespace {

using grids::Block;

/// The model's inputs and, if the file has them, its targets, whose missing cells the predictions then take over.
grids::Choice choose_variables(const Plan& plan, const Settings& settings, const Path& file) {
  grids::Choice choice{.inputs = plan.inputs.size(), .needs_time = plan.is_series()};
  choice.axes = with_context("predict.axes", [&] {
    return grids::GivenAxes(settings.predict_axes.empty() ? plan.axes : settings.predict_axes);
  });
  const auto opened = grids::open_arrays(file, 1);
  const auto add = [&](const grids::VariableForm& form) {
    choice.names.push_back(form.name);
    // The shapes of a plain array may suggest another reading than they did in training.
    if (!settings.predict_axes.empty() || !opened->contains(form.path)) return;
    const std::vector<std::string> dimensions = opened->dimensions(form.path);
    if (dimensions.size() == form.layout.size() && std::ranges::count(dimensions, "") > 0)
      choice.axes.add(form.name, form.layout);
  };
  std::ranges::for_each(plan.inputs, add);
  if (plan.task == "fields" && plan.has_missing_targets &&
      std::ranges::all_of(plan.targets, [&](const auto& form) { return opened->contains(form.path); }))
    std::ranges::for_each(plan.targets, add);
  return choice;
}

at::Tensor read_tensor(const Block& block, size_t first, size_t end, int64_t sample, int64_t step) {
  std::vector<size_t> variables(end - first);
  std::iota(variables.begin(), variables.end(), first);
  Array frame = read_frame(block, variables, sample, step);
  return view_of(frame).clone();
}

/// The time steps of a block that are predicted.
Span choose_steps(const Block& block, const Settings& settings, int64_t history, const Path& file) {
  if (history == 0) return {0, block.steps};
  const int64_t start = settings.predict_steps > 0 ? settings.predict_start.value_or(block.steps) : history;
  if (block.steps < history)
    bad_input("{} has {}, but the model needs {}; join them into one file", file.string(),
              format_count(block.steps, "time step"), history);
  if (start < history || start > block.steps)
    bad_input("{}: predict.start is {}, but must be from {} to {}", file.string(), start, history, block.steps);
  return {start, settings.predict_steps > 0 ? start + settings.predict_steps : std::max(block.steps, start + 1)};
}

/// Whether there is a gap in time between the first of a step's `history` steps and that step.
bool has_gap_before(const Block& block, int64_t step, int64_t history, double interval) {
  for (int64_t t = step - history + 1; t <= std::min(step, std::ssize(block.times) - 1); ++t) {
    if (!grids::follows_evenly(block.times[t - 1], block.times[t], interval)) return true;
  }
  return false;
}

}  // namespace

PredictionFiles Fields::prediction_files(const Path& input) {
  return is_named_like_arrays(input) ? PredictionFiles{{input}, {input.filename()}} : PredictionFiles();
}

std::string Fields::predict(const Ensemble<Model>& models, std::span<const Path> inputs,
                            std::span<const Path> outputs) const {
  const Path& path = inputs[0];
  const grids::GridFile file(path, choose_variables(plan_, settings_, path));
  const size_t given = plan_.inputs.size();
  const bool rolls_out = settings_.predict_steps > 0;
  const at::TensorOptions options = models[0]->options();
  grids::GridOutput output(outputs[0], *file.file);
  int64_t predicted = 0;
  int64_t after_gaps = 0;
  for (const Block& block : file.blocks) {
    Plan own{.targets = plan_.targets,
             .grid = block.grid,
             .interval = plan_.is_series() ? grids::usual_interval(block.times) : 0};
    for (const grids::Variable& variable : std::span(block.variables).first(given))
      own.inputs.push_back(grids::VariableForm::of(block, variable));
    compare_with_training(own, path);
    const Span steps = choose_steps(block, settings_, history(), path);
    output.begin(block, plan_.targets, steps.begin, steps.size(),
                 plan_.is_series()
                     ? Json{{grids::kFirstStepAttribute, steps.begin}, {grids::kRolloutAttribute, rolls_out ? 1 : 0}}
                     : Json::object());
    const at::Tensor coordinates =
        coordinates_of(block.grid, Shape(block.grid.size()), block.grid, settings_.coordinates)
            .unsqueeze(0)
            .to(options);
    for (int64_t sample = 0; sample < block.samples; ++sample) {
      const auto read = [&](int64_t step) {
        return read_tensor(block, 0, given, sample, step).unsqueeze(0).to(options);
      };
      at::Tensor frames = at::empty({0}, options);
      for (int64_t step = steps.begin - history(); step < steps.begin; ++step)
        frames = at::cat({frames, read(step).unsqueeze(1)}, 1);
      for (int64_t step = steps.begin; step < steps.end; ++step) {
        report_long_work(static_cast<double>(sample) / static_cast<double>(block.samples * std::ssize(file.blocks)));
        if (!plan_.is_series()) frames = read(step).unsqueeze(1);
        at::Tensor next = scaling_.predict(models, frames, coordinates);
        check_prediction_is_finite(next.masked_fill(next.isnan(), 0), path);
        if (plan_.task == "fields" && !plan_.fills_gaps) next.masked_fill_(frames.isnan().all(2), NAN);
        if (block.variables.size() > given)
          next.masked_fill_(read_tensor(block, given, block.variables.size(), sample, step).to(options).isnan(), NAN);

        const bool is_after_gap = has_gap_before(block, rolls_out ? steps.begin : step, history(), own.interval);
        if (is_after_gap && rolls_out)
          bad_input("{} has a gap in time within the {} steps before the rollout; choose another predict.start",
                    path.string(), history());
        ++(is_after_gap ? after_gaps : predicted);
        if (!is_after_gap)
          output.write(sample, step - steps.begin, next.to(at::kCPU, at::kFloat).contiguous().const_data_ptr<float>());
        if (plan_.is_series() && step + 1 < steps.end) frames = Scaling::advance(frames, rolls_out ? next : read(step));
      }
    }
  }
  output.commit();
  return fmt::format(
      "{} of {}{}", format_count(predicted, "prediction"), fmt::join(channel_names(plan_.targets), ", "),
      after_gaps > 0 ? fmt::format("; {} after a gap in time are missing", format_count(after_gaps, "step")) : "");
}

Illustration Fields::illustrate(Model& model, const Reader& reader, const Draw& draw) const {
  if (plan_.has_numbers()) return {};
  const Batch batch = collate(std::array{load(reader, draw)});
  const at::Tensor truth = batch["targets"].select(1, 0);
  const at::Tensor predicted =
      scaling_.predict({{&model}}, batch["frames"].to(model.options()), batch["coordinates"]).to(at::kFloat);
  const int64_t channel = measure_errors(predicted, truth, {})[0][3].nan_to_num(0).argmax().item<int64_t>();

  // A volume shows its middle slice, and north is up.
  const auto opened = reader.open(draw.index);
  Array latitudes = opened->read("latitudes");
  const bool rises = !latitudes.bytes.empty() && (view_of(latitudes)[0] < view_of(latitudes)[-1]).item<bool>();
  const auto plane_of = [&](const at::Tensor& fields) {
    at::Tensor plane =
        rises && plan_.latitude_axis >= 0 ? fields[0][channel].flip(plan_.latitude_axis) : fields[0][channel];
    if (plane.dim() == 3) plane = plane[plane.size(0) / 2];
    return at::atleast_2d(plane).contiguous();
  };
  const auto largest = [](const at::Tensor& values) {
    return values.masked_fill(values.isnan(), -INFINITY).max().item<double>();
  };
  const std::array planes{plane_of(truth), plane_of(predicted), plane_of(predicted - truth)};
  const ColourRange range{-largest(-planes[0]), largest(planes[0])};
  const double error = largest(planes[2].abs());
  Illustration illustration{.caption = fmt::format("{}, {}: truth and prediction from {:.5g} to {:.5g}, and their "
                                                   "difference from -{:.3g} (blue) to {:.3g} (red)",
                                                   opened->read("name").text(), channel_names(plan_.targets)[channel],
                                                   range.low, range.high, error, error)};
  for (const at::Tensor& plane : planes) {
    illustration.images.push_back(draw_field({plane.const_data_ptr<float>(), static_cast<size_t>(plane.numel())},
                                             {static_cast<int>(plane.size(1)), static_cast<int>(plane.size(0))},
                                             &plane == &planes[2] ? ColourRange{-error, error, true} : range));
  }
  return illustration;
}

}  // namespace lockstep::fields
