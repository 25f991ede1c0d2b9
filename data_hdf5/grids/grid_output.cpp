#include "data_hdf5/grids/grid_output.h"

#include <cmath>

#include "lib/formats/line_reader.h"

namespace lockstep::grids {
namespace {

Json describing_attributes(const CfVariable& variable) {
  Json kept = Json::object();
  for (const char* key : {"units", "long_name", "standard_name", "calendar", "axis", "positive"}) {
    if (!variable.text(key).empty()) kept[key] = variable.text(key);
  }
  return kept;
}

/// Continues the times past their end. Months differ in length, so monthly data repeats the intervals of four years
/// before, or else of one year before, if it has them.
void extend(std::vector<double>& times, size_t count, double seconds_each) {
  constexpr double kMonth = 30.44 * 86400;
  const double interval = usual_interval(times);
  const bool is_monthly = std::abs(interval * seconds_each / kMonth - 1) < 0.1;
  const size_t cycle = times.size() > 48 ? 48 : 12;
  while (times.size() < count) {
    const size_t now = times.size();
    times.push_back(times.back() +
                    (is_monthly && now > cycle ? times[now - cycle] - times[now - cycle - 1] : interval));
  }
}

}  // namespace

VariableForm VariableForm::of(const Block& block, const Variable& variable) {
  const std::string& array = variable.stored.name;
  VariableForm form{variable.name,
                    array.substr(array.starts_with(block.group) ? block.group.size() : 0),
                    variable.layout,
                    variable.channel_shape(),
                    {},
                    describing_attributes(variable.stored)};
  // The grid's letters are renamed in the order of the block's grid, so that they mean the same in every file.
  for (size_t axis = 0; axis < form.layout.size(); ++axis) {
    char& letter = form.layout[axis];
    if (is_grid_axis(letter)) letter = static_cast<char>('x' + block.grid_letters.find(letter));
    if (letter == 'c') form.channel_dimensions.push_back(variable.stored.dimensions[axis]);
  }
  return form;
}

std::vector<std::string> VariableForm::channel_names() const {
  std::vector<std::string> names(count_elements(channel_shape));
  for (size_t i = 0; i < names.size(); ++i) names[i] = names.size() == 1 ? name : fmt::format("{}[{}]", name, i);
  return names;
}

Json VariableForm::to_json() const {
  return {{"name", name},
          {"path", path},
          {"layout", layout},
          {"channel_shape", channel_shape},
          {"channel_dimensions", channel_dimensions},
          {"attributes", attributes}};
}

VariableForm VariableForm::from_json(const Json& json) {
  return {
      json.at("name"),      json.at("path"), json.at("layout"), json.at("channel_shape"), json.at("channel_dimensions"),
      json.at("attributes")};
}

void GridOutput::copy(const CfVariable& variable, const Shape& shape, const std::vector<double>& values,
                      const std::vector<std::string>& dimensions) {
  if (!added_.emplace(variable.name, shape).second) return;
  out_.add_empty(variable.name, DType::float64, shape, describing_attributes(variable), dimensions);
  out_.write_box(variable.name, Shape(shape.size()), shape, DType::float64, values.data());
  if (variable.is_dimension()) out_.make_dimension(variable.name, base_name(variable.name));
}

void GridOutput::add_dimension(const std::string& name, int64_t extent) {
  if (added_.contains(name)) return;
  if (source_.contains(name) && !source_.number_type(name).empty()) {
    const CfVariable scale(source_, name);
    if (scale.is_dimension() && !scale.is_bare_dimension() && scale.shape == Shape{extent})
      return copy(scale, scale.shape, scale.read_all());
  }
  added_[name] = {extent};
  out_.add_empty(name, DType::float64, {extent}, Json::object());
  out_.make_dimension(name, fmt::format("{}{:10}", kBareDimension, extent));
}

void GridOutput::add_times(const Block& block, int64_t first_step, int64_t steps) {
  if (!block.time || block.time->shape.empty()) return;
  const CfVariable& time = *block.time;
  const std::vector<double> stored = time.read_all();
  std::vector<double> values;
  for (auto row = stored.begin(); row != stored.end(); row += time.shape.back()) {
    std::vector<double> times(row, row + time.shape.back());
    extend(times, first_step + steps, TimeUnits::of(time).value_or(TimeUnits()).seconds);
    values.insert(values.end(), times.begin() + first_step, times.begin() + first_step + steps);
  }
  Shape shape = time.shape;
  shape.back() = steps;
  copy(time, shape, values);
}

std::string GridOutput::add_auxiliary_coordinates(const Block& block, bool keeps_times) {
  std::string names;
  for (const std::string& name : split_fields(block.variables[0].stored.text("coordinates"), ' ')) {
    if (!source_.contains(name) || source_.number_type(name).empty()) continue;
    const CfVariable coordinate(source_, name);
    const auto is_kept = [&](const std::string& dimension) {
      return added_.contains(dimension) && (keeps_times || dimension != block.dimension('t'));
    };
    if (!std::ranges::all_of(coordinate.dimensions, is_kept)) continue;
    copy(coordinate, coordinate.shape, coordinate.read_all(), coordinate.dimensions);
    names += (names.empty() ? "" : " ") + name;
  }
  return names;
}

void GridOutput::begin(const Block& block, std::span<const VariableForm> forms, int64_t first_step, int64_t steps,
                       const Json& attributes) {
  const bool is_netcdf = !block.dimension(block.grid_letters[0]).empty();
  const auto has = [&](char letter) {
    return std::ranges::any_of(block.variables, [&](const Variable& v) { return v.has(letter); });
  };
  grid_letters_ = std::string("xyz").substr(0, block.grid.size());
  add_times(block, first_step, steps);
  for (const std::string& name : is_netcdf ? std::vector<std::string>() : block.plain.of_grid) {
    const CfVariable coordinate(source_, name);
    copy(coordinate, coordinate.shape, coordinate.read_all());
  }

  variables_.clear();
  for (const VariableForm& form : forms) {
    // The samples and times are those of the source, and the other axes are as they were in training.
    Written written{block.group + form.path, std::string(has('n') ? "n" : "") + (has('t') ? "t" : "")};
    std::ranges::copy_if(form.layout, std::back_inserter(written.layout),
                         [](char letter) { return letter != 'n' && letter != 't'; });
    std::vector<std::string> dimensions;
    for (size_t channel = 0; const char letter : written.layout) {
      std::string dimension = block.dimension(is_grid_axis(letter) ? block.grid_letters.at(letter - 'x') : letter);
      if (letter == 'c') dimension = form.channel_dimensions.at(channel);
      if (dimension.empty()) dimension = fmt::format("{}_axis{}", base_name(form.path), written.shape.size());
      int64_t extent = letter == 'n' ? block.samples : steps;
      if (letter == 'c') extent = form.channel_shape.at(channel++);
      if (is_grid_axis(letter)) extent = block.grid.at(letter - 'x');
      written.shape.push_back(extent);
      if (is_netcdf) add_dimension(dimensions.emplace_back(dimension), extent);
    }
    Json all = form.attributes;
    all.update(attributes);
    all[kLayoutAttribute] = written.layout;
    if (const std::string names = add_auxiliary_coordinates(block, first_step == 0 && steps == block.steps);
        !names.empty())
      all["coordinates"] = names;
    out_.add_empty(written.name, DType::float32, written.shape, all, dimensions);
    variables_.push_back(written);
  }
}

void GridOutput::write(int64_t sample, int64_t step, const float* frame) {
  for (const auto& [name, layout, shape] : variables_) {
    Shape corner(shape.size());
    Shape size = shape;
    for (size_t axis = 0; axis < layout.size(); ++axis) {
      if (layout[axis] != 'n' && layout[axis] != 't') continue;
      corner[axis] = layout[axis] == 'n' ? sample : step;
      size[axis] = 1;
    }
    // The frame has the channels outermost, and then the grid's axes in their order.
    Shape strides(shape.size());
    int64_t count = 1;
    for (const char letter : std::string(grid_letters_.rbegin(), grid_letters_.rend()) + 'c') {
      for (size_t axis = layout.size(); axis-- > 0;) {
        if (layout[axis] == letter) strides[axis] = std::exchange(count, count * size[axis]);
      }
    }
    std::vector<float> box(count);
    copy_strided(frame, size, strides, box.data());
    out_.write_box(name, corner, size, DType::float32, box.data());
    frame += count;
  }
}

}  // namespace lockstep::grids
