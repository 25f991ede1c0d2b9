#include "lib/families/fields/settings.h"

#include <fmt/ranges.h>

#include "lib/family/user_model.h"

namespace lockstep::fields {

void Settings::declare(Schema& schema) {
  declare_architecture(schema, arch, {"unet", "fno"}, script);
  schema
      .add("model.pretrained", pretrained,
           "File of pretrained weights (safetensors or torch.save) that a new run starts from; unset means random "
           "initialisation")
      .may_change_on_resume();
  schema.add("model.channels", channels,
             "Number of channels that the model gets, with all time steps and coordinates; taken from the data");
  schema.add("model.outputs", outputs, "Number of channels or numbers that the model predicts; taken from the data");
  schema
      .add("model.padding", padding,
           "Padding for each axis of the grid; unset means circular where the data is periodic and not cropped")
      .one_of({"zeros", "circular"});
  schema
      .add("model.widths", widths,
           "unet only: number of channels at each level; every level after the first halves the grid")
      .within(1, 8192);
  schema
      .add("model.norm_groups", norm_groups,
           "unet only: number of groups of a group norm after each convolution; 0 means no norm")
      .within(0, 8192);
  schema.add("model.width", width, "fno only: number of channels of the Fourier neural operator").within(1, 4096);
  schema.add("model.layers", layers, "fno only: number of Fourier layers").within(1, 64);
  schema
      .add("model.modes", modes,
           "fno only: number of frequencies from 0 that are kept along each axis, or along all; unset means 12, or as "
           "many as the training grid has")
      .within(1, 4096);
  schema.add("data.history", history, "For data packed with --next-step: number of time steps that the model gets")
      .within(1, 1000);
  schema.add(
      "data.input_changes", input_changes,
      "For data packed with --next-step: give the model each earlier time step as its change to the following one");
  schema.add("data.coordinates", coordinates,
             "Give the model a channel for each axis of the grid, with the cell's position from -1 to 1");
  schema
      .add("data.train.crop", crop,
           "Train on random boxes with this many cells along each axis; unset means the whole grid")
      .at_least(1);
  generated.declare(schema);
  schema
      .add("loss.name", loss,
           "The loss: the mean squared or absolute error of the normalised valid cells, or the relative L2 error of "
           "each field")
      .one_of({"mse", "mae", "relative_l2"});
  schema
      .add("validate.rollout", rollout,
           "For data packed with --next-step: also score the model on its own predictions, up to this many steps "
           "ahead, in the last validation and in trainer eval")
      .within(1, 1000);
  schema
      .add("predict.steps", predict_steps,
           "Roll out this many time steps; 0 predicts each step of the input from the true steps before it")
      .within(0, 1e6);
  schema
      .add("predict.start", predict_start,
           "The first time step of a rollout, counted from 0; unset means the step after the input's last")
      .at_least(1);
  schema.add(
      "predict.axes", predict_axes,
      "What the axes of the input's variables are, as for --axes of trainer pack; unset means as in the training data");
}

void Settings::resolve(const Plan& plan) {
  script.resolve(arch);
  const size_t axes = plan.grid.size();
  const int64_t targets = std::ssize(plan.of_targets.mean);
  const int64_t inputs = std::ssize(plan.of_inputs.mean) + (plan.is_series() ? (history - 1) * targets : 0) +
                         (coordinates ? std::ssize(plan.grid) : 0);
  if (channels.value_or(inputs) != inputs || outputs.value_or(targets) != targets)
    bad_input("the data needs model.channels={} and model.outputs={}; leave both unset", inputs, targets);
  channels = inputs;
  outputs = targets;

  if (crop.size() == 1) crop.resize(axes, int64_t{crop[0]});
  if (!crop.empty() && crop.size() != axes)
    bad_input("data.train.crop must have one size, or one for each of the grid's {} axes", axes);
  if (!crop.empty() && !std::ranges::equal(crop, plan.grid, std::less_equal()))
    bad_input("data.train.crop is {}, which does not fit into the grid of {} cells", crop, plan.grid);
  if (!crop.empty() && arch == "fno")
    bad_input("data.train.crop cannot be used with model.arch=fno, whose frequencies belong to the whole grid");
  const auto is_cropped = [&](size_t axis) { return !crop.empty() && crop[axis] < plan.grid[axis]; };
  for (size_t axis = padding.empty() ? 0 : axes; axis < axes; ++axis)
    padding.emplace_back(plan.is_periodic[axis] && !is_cropped(axis) ? "circular" : "zeros");
  if (padding.size() == 1) padding.resize(axes, std::string(padding[0]));
  if (modes.size() == 1) modes.resize(axes, int64_t{modes[0]});
  constexpr int64_t kUsualModes = 12;
  for (size_t axis = modes.empty() ? 0 : axes; axis < axes; ++axis)
    modes.push_back(std::min(kUsualModes, (plan.grid[axis] + 1) / 2));
  if (padding.size() != axes || modes.size() != axes)
    bad_input("model.padding and model.modes must each have one value, or one for each of the grid's {} axes", axes);
  for (size_t axis = 0; axis < axes; ++axis) {
    if (padding[axis] == "circular" && is_cropped(axis))
      bad_input("model.padding is circular along an axis that data.train.crop cuts; keep all {} cells there",
                plan.grid[axis]);
  }

  if (widths.empty()) bad_input("model.widths is empty, but must list the channels of at least one level");
  if (norm_groups > 0 && std::ranges::any_of(widths, [&](int64_t each) { return each % norm_groups != 0; }))
    bad_input("model.norm_groups is {}, but must divide each of model.widths, {}", norm_groups, widths);
  if (plan.has_numbers() && loss == "relative_l2")
    bad_input("loss.name is relative_l2, which needs fields as targets; use mse or mae");
  if (!plan.is_series() && (rollout > 1 || predict_steps > 0))
    bad_input("validate.rollout and predict.steps need data that was packed with --next-step");
  if (predict_start && predict_steps == 0) bad_input("predict.start needs predict.steps, the length of the rollout");
}

}  // namespace lockstep::fields
