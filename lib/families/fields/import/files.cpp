#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/data/grid_sources.h"
#include "lib/data/naming.h"
#include "lib/families/fields/import/sources.h"

namespace lockstep::fields {
namespace {

using grids::Block;
using grids::Run;

/// The chosen variables that are inputs and targets, in the order of their channels.
struct Roles {
  std::vector<size_t> inputs;
  std::vector<size_t> targets;
};

class Frames : public Items {
 public:
  Frames(std::shared_ptr<const grids::GridSource> source, const std::string& split, Roles roles, const Plan& plan)
      : source_(std::move(source)),
        runs_(source_->splits.at(split)),
        roles_(std::move(roles)),
        plan_(plan),
        description_(plan.describe()) {
    for (const Run& run : runs_) firsts_.push_back(firsts_.back() + run.steps);
  }

  const Description& description() const override { return description_; }
  int64_t size() const override { return firsts_.back(); }
  bool keeps_order() const override { return true; }
  int64_t typical_bytes() const override {
    const size_t targets = plan_.task == "fields" ? channel_names(plan_.targets).size() : 0;
    return 4 * count_elements(plan_.grid) * static_cast<int64_t>(channel_names(plan_.inputs).size() + targets);
  }

  uint64_t stamp(int64_t item) const override {
    const auto [run, step] = find(item);
    return make_key(stamp_file(source_->path_of(run.file)), run.block, run.sample, run.first_step + step,
                    run.trajectory);
  }

  Record convert(int64_t item) const override {
    const auto [run, step] = find(item);
    const auto file = source_->open(run.file);
    const Block& block = file->blocks.at(run.block);
    Record record =
        make_record(source_->name_of(run, block, step), run.trajectory, run.position + step, block.latitudes);
    record.push_back(read_frame(block, roles_.inputs, run.sample, run.first_step + step));
    if (!plan_.is_series())
      record.push_back(read_frame(block, roles_.targets, run.sample, run.first_step + step, !plan_.has_numbers()));
    return record;
  }

 private:
  std::pair<Run, int64_t> find(int64_t item) const {
    const size_t run = std::ranges::upper_bound(firsts_, item) - firsts_.begin() - 1;
    return {runs_[run], item - firsts_[run]};
  }

  std::shared_ptr<const grids::GridSource> source_;
  const std::vector<Run>& runs_;
  Roles roles_;
  Plan plan_;
  Description description_;
  std::vector<int64_t> firsts_{0};
};

/// Without --inputs, a file of The Well gives all its fields, in the order that it lists them.
std::vector<std::string> choose_inputs(const ImportRequest& request) {
  if (const auto text = request.option("inputs")) return grids::split_names(*text);
  const auto file = grids::open_arrays(grids::list_array_files(request.source)[0], 1);
  std::vector<std::string> names;
  for (const std::string group : {"t0_fields", "t1_fields", "t2_fields"}) {
    if (std::ranges::none_of(file->names(), [&](const std::string& name) { return name.starts_with(group + "/"); }))
      continue;
    for (const Json& name : file->attributes(group).value("field_names", Json::array())) {
      if (name.is_string()) names.push_back(name);
    }
  }
  if (names.empty())
    bad_input("--inputs is missing; trainer inspect {} lists the variables to choose from", file->path().string());
  return names;
}

grids::Choice read_flags(const ImportRequest& request) {
  grids::Choice choice{choose_inputs(request)};
  choice.inputs = choice.names.size();
  choice.needs_time = request.options.contains("next-step");
  if (choice.needs_time == request.options.contains("targets"))
    bad_input("trainer pack fields needs either --targets with the variables to predict, or --next-step");
  std::ranges::copy(grids::split_names(request.option("targets").value_or("")), std::back_inserter(choice.names));
  if (choice.inputs == 0 || (!choice.needs_time && choice.names.size() == choice.inputs))
    bad_input("--inputs and --targets must each name a variable");
  for (const std::string& name : choice.names) {
    if (std::ranges::count(choice.names, name) > 1)
      bad_input("the variable '{}' is named twice; to predict a variable from its own past, use --next-step", name);
  }
  if (const auto text = request.option("axes"))
    choice.axes = with_context("--axes", [&] { return grids::GivenAxes(*text); });
  return choice;
}

Roles assign_roles(const Block& block, const grids::Choice& choice) {
  Roles roles{std::vector<size_t>(choice.inputs), std::vector<size_t>(choice.names.size() - choice.inputs)};
  std::iota(roles.inputs.begin(), roles.inputs.end(), 0);
  std::iota(roles.targets.begin(), roles.targets.end(), choice.inputs);
  const auto is_field = [&](size_t i) { return block.variables[i].is_field(); };
  if (choice.needs_time) {
    // In files of one time step each, no variable has a time axis.
    const bool has_time_axis =
        std::ranges::any_of(block.variables, [](const auto& variable) { return variable.has('t'); });
    const auto constants = std::ranges::stable_partition(
        roles.inputs, [&](size_t i) { return is_field(i) && (block.variables[i].has('t') || !has_time_axis); });
    roles.targets.assign(roles.inputs.begin(), constants.begin());
    if (roles.targets.empty())
      bad_input("--next-step needs a field that changes in time; give the axes with --axes, as in --axes txy");
  }
  for (const size_t i : roles.targets) {
    const grids::Variable& target = block.variables[i];
    const bool has_whole_grid = std::ranges::equal(block.grid_letters, block.grid, {}, [&](char letter) {
      return target.has(letter) ? target.extent(letter) : 0;
    });
    if (is_field(i) != is_field(roles.targets[0]) ||
        (is_field(i) ? !has_whole_grid : target.channel_shape().size() > 1)) {
      bad_input(
          "the target '{}' has the shape {}, but the targets must all be fields on the inputs' grid of {} cells, or "
          "all be lists of numbers; if the axes were misread, give them with --axes",
          target.name, target.stored.shape, block.grid);
    }
  }
  return roles;
}

void tell_of_layouts(const Block& block, Log& log) {
  std::vector<std::string> readings;
  readings.reserve(block.variables.size());
  for (const grids::Variable& variable : block.variables)
    readings.push_back(fmt::format("{} {} as {}", variable.name, variable.stored.shape,
                                   variable.layout.empty() ? "one number" : variable.layout));
  const std::string text =
      fmt::format("reading {} (n: samples, t: time, c: channels, x, y, z: the grid)", fmt::join(readings, ", "));
  if (block.is_guessed)
    return log.warn("{}. The file does not say so; if it is wrong, give the axes with --axes", text);
  log.info("{}", text);
}

Plan plan_for(const Block& block, const Roles& roles) {
  Plan plan{.task = block.variables[roles.targets[0]].is_field() ? "fields" : "numbers",
            .grid = block.grid,
            .is_periodic = block.is_periodic,
            .latitude_axis = block.latitude_axis};
  if (roles.targets[0] == roles.inputs[0]) plan.task = "next_step";
  for (const size_t i : roles.inputs) plan.inputs.push_back(grids::VariableForm::of(block, block.variables[i]));
  for (const size_t i : roles.targets) plan.targets.push_back(grids::VariableForm::of(block, block.variables[i]));
  return plan;
}

Splits list(const ImportRequest& request) {
  const grids::Choice choice = read_flags(request);
  const auto source = std::make_shared<const grids::GridSource>(request, choice);
  const std::string first = source->splits.contains("train") ? "train" : source->splits.begin()->first;
  const auto first_file = source->open(source->splits.at(first)[0].file);
  tell_of_layouts(first_file->blocks[0], request.log);
  const Roles roles = assign_roles(first_file->blocks[0], choice);
  Plan plan = plan_for(first_file->blocks[0], roles);
  plan.axes = request.option("axes").value_or("");
  if (plan.is_series()) {
    plan.interval = source->interval;
    for (const auto& [name, runs] : source->splits) {
      if (std::ranges::all_of(runs, [](const Run& run) { return run.steps == 1 && run.position == 0; }))
        bad_input(
            "the split {} has no two time steps that follow each other; if the axes were misread, give them with "
            "--axes",
            name);
      request.log.info("{}: {} without a gap in time", name,
                       format_count(runs.back().trajectory - runs[0].trajectory + 1, "sequence"));
    }
  }
  measure_statistics(Frames(source, first, roles, plan), request, plan);

  Splits splits;
  for (const auto& [name, runs] : source->splits) {
    const auto file = source->open(runs[0].file);
    plan.grid = file->blocks[0].grid;
    plan.latitude_axis = file->blocks[0].latitude_axis;
    splits[name] = std::make_unique<Frames>(source, name, roles, plan);
  }
  return splits;
}

}  // namespace

Array read_frame(const Block& block, std::span<const size_t> variables, int64_t sample, int64_t step, bool on_grid) {
  Shape shape = on_grid ? block.grid : Shape();
  const int64_t cells = count_elements(shape);
  shape.insert(shape.begin(), 0);
  for (const size_t i : variables) shape[0] += block.variables[i].channels();
  Array frame = Array::zeros(DType::float32, shape);
  auto* out = reinterpret_cast<float*>(frame.bytes.data());
  for (const size_t i : variables) {
    block.read(block.variables[i], sample, step, out, on_grid);
    out += cells * block.variables[i].channels();
  }
  return frame;
}

Importer importer() {
  Importer fields{kFamilyName, "a netCDF-4 or HDF5 file with arrays on a grid, or a folder of such files",
                  grids::hold_out_flags(), list};
  fields.flags.insert({{"inputs", "The variables that the model gets, separated by commas"},
                       {"targets", "The variables that the model predicts, separated by commas"},
                       {"next-step", "Predict the next time step of the inputs, in the place of --targets"},
                       {"axes",
                        "What the variables' axes are, as in ntxyc or u=txy,force=xy: n for samples, t for time, c for "
                        "channels, and x, y, z for the grid (default: as the file says or suggests)"}});
  fields.switches = {"next-step"};
  return fields;
}

}  // namespace lockstep::fields
