#include "data_hdf5/grids/grid_file.h"

#include <fmt/ranges.h>

#include <cmath>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/formats/line_reader.h"

namespace lockstep::grids {
namespace {

/// The arrays with this name, or else those with this name in any group.
std::vector<std::string> find_arrays(const UserHdf5File& file, const std::string& name) {
  const std::string wanted = name.substr(name.starts_with('/') ? 1 : 0);
  if (file.contains(wanted)) return {wanted};
  std::vector<std::string> found = file.names();
  std::erase_if(found, [&](const std::string& array) { return !array.ends_with("/" + wanted); });
  if (!found.empty()) return found;
  constexpr size_t kMostShown = 30;
  const std::vector<std::string> all = list_variables(file);
  bad_input("{} has no variable '{}', but {}{}{}", file.path().string(), name,
            fmt::join(std::span(all).first(std::min(all.size(), kMostShown)), ", "),
            all.size() > kMostShown ? " and more" : "", suggestion(name, all));
}

std::string describe(const Variable& variable) {
  return fmt::format("'{}' of the shape {} is read as {}", variable.name, variable.stored.shape, variable.layout);
}

}  // namespace

float* copy_strided(const float* from, std::span<const int64_t> size, std::span<const int64_t> strides, float* to) {
  if (size.empty()) *to++ = *from;
  for (int64_t i = 0; size.size() == 1 && i < size[0]; ++i) *to++ = from[i * strides[0]];
  for (int64_t i = 0; size.size() > 1 && i < size[0]; ++i)
    to = copy_strided(from + i * strides[0], size.subspan(1), strides.subspan(1), to);
  return to;
}

Shape Variable::channel_shape() const {
  Shape shape;
  for (size_t axis = 0; axis < layout.size(); ++axis) {
    if (layout[axis] == 'c') shape.push_back(stored.shape[axis]);
  }
  return shape;
}

Block::Block(const UserHdf5File& file, std::string in_group, const std::vector<std::string>& arrays,
             const Choice& choice)
    : group(std::move(in_group)), plain(file, group) {
  if (std::ranges::count(arrays, plain.time) > 0) plain.time.clear();
  std::erase_if(plain.of_grid, [&](const std::string& name) { return std::ranges::count(arrays, name) > 0; });
  std::vector<CfVariable> stored;
  std::vector<std::string> given;
  for (size_t i = 0; i < arrays.size(); ++i) {
    const CfVariable& variable = stored.emplace_back(file, arrays[i]);
    if (std::ranges::count(variable.shape, 0) > 0)
      bad_input("{}: '{}' has the shape {}, and so no values", file.path().string(), variable.name, variable.shape);
    given.push_back(with_context(file.path(), [&] { return choice.axes.of(choice.names[i], variable); }).value_or(""));
  }
  const Layouts layouts = find_layouts(file, plain, stored, given, choice.inputs, choice.needs_time);
  is_guessed = layouts.is_guessed;
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Variable& variable = variables.emplace_back(Variable{choice.names[i], stored[i], layouts.of_variables[i]});
    std::string own = variable.layout;
    std::erase_if(own, std::not_fn(is_grid_axis));
    if (own.size() > grid_letters.size() && i < choice.inputs) grid_letters = own;
  }

  with_context(file.path(), [&] {
    if (grid_letters.empty() && choice.needs_grid)
      bad_input("no input has a grid of one to three axes: {}; give the axes with --axes", describe(variables[0]));
    for (const Variable& variable : variables) {
      const auto is_foreign = [&](char letter) {
        return letter != 'c' && (std::ranges::count(variable.layout, letter) > 1 ||
                                 (is_grid_axis(letter) && grid_letters.find(letter) == std::string::npos));
      };
      if (std::ranges::any_of(variable.layout, is_foreign))
        bad_input("{}, which does not fit the inputs' grid {}; give the axes with --axes", describe(variable),
                  grid_letters);
    }
    samples = common_extent('n');
    steps = common_extent('t');
    double values = 0;
    for (const char letter : grid_letters) grid.push_back(common_extent(letter));
    for (const Variable& variable : variables) {
      double own = 1;
      for (const Shape& part : {grid, variable.channel_shape()}) {
        for (const int64_t extent : part) own *= static_cast<double>(extent);
      }
      values += variable.is_field() ? own : 0;
    }
    if (values > 0x1p31 || static_cast<double>(samples) * static_cast<double>(steps) > 0x1p31)
      bad_input("{}, but the limits are 2^31 values in a time step of a sample, and 2^31 such steps",
                describe(variables[0]));
  });
  read_times(file);
  read_grid_coordinates(file);
}

int64_t Block::common_extent(char letter) const {
  const Variable& longest =
      *std::ranges::max_element(variables, {}, [&](const Variable& v) { return v.extent(letter); });
  for (const Variable& variable : variables) {
    if (variable.extent(letter) != 1 && variable.extent(letter) != longest.extent(letter))
      bad_input("{}, and {}, so they differ along {}; if that reading is wrong, give the axes with --axes",
                describe(longest), describe(variable), letter);
  }
  return longest.extent(letter);
}

std::string Block::dimension(char letter) const {
  const auto found = std::ranges::find_if(variables, [&](const Variable& variable) { return variable.has(letter); });
  return found == variables.end() ? "" : found->stored.dimensions[found->layout.find(letter)];
}

void Block::read_times(const UserHdf5File& file) {
  const std::string name = dimension('t').empty() ? plain.time : dimension('t');
  std::vector<std::string> candidates{name};
  // A file of a single time step often has its time as a scalar.
  if (steps == 1)
    std::ranges::copy(split_fields(variables[0].stored.text("coordinates"), ' '), std::back_inserter(candidates));
  for (const std::string& candidate : candidates) {
    if (!file.contains(candidate) || file.number_type(candidate).empty()) continue;
    const CfVariable found(file, candidate);
    if (found.is_bare_dimension() || (candidate != name && !is_time(found))) continue;
    if ((found.shape.empty() ? 1 : found.shape.back()) < steps) continue;
    // If each trajectory has its own times, those of the first stand for all.
    Shape size(found.shape.size(), 1);
    if (!size.empty()) size.back() = steps;
    times.resize(steps);
    found.read_box(Shape(size.size()), size, times.data());
    if (std::ranges::any_of(times, [](double value) { return std::isnan(value); }))
      bad_input("{}: the time coordinate '{}' has missing values", file.path().string(), candidate);
    const auto units = TimeUnits::of(found);
    has_dates = units.has_value();
    if (units)
      std::ranges::transform(times, times.begin(),
                             [&](double t) { return std::fma(t, units->seconds, units->origin); });
    time = found;
    return;
  }
}

void Block::read_grid_coordinates(const UserHdf5File& file) {
  is_periodic.resize(grid.size());
  for (size_t axis = 0; axis < grid.size(); ++axis) {
    const std::string name = dimension(grid_letters[axis]);
    if (name.empty() || file.number_type(name).empty()) continue;
    const CfVariable coordinate(file, name);
    if (coordinate.is_bare_dimension() || coordinate.shape != Shape{grid[axis]}) continue;
    const std::vector<double> values = coordinate.read_all();
    if (is_latitude(coordinate) &&
        std::ranges::all_of(values, [](double value) { return std::abs(value) <= 90.001; })) {
      latitudes.assign(values.begin(), values.end());
      latitude_axis = static_cast<int64_t>(axis);
    }
    if (is_longitude(coordinate) && values.size() > 1) {
      const double spacing = std::abs(std::remainder(values[1] - values[0], 360));
      is_periodic[axis] = std::abs(spacing * static_cast<double>(values.size()) - 360) < spacing / 2;
    }
  }
  // The Well lists its boundary conditions.
  if (variables[0].stored.numbers("sample_varying").empty()) return;
  for (const std::string& name : file.names()) {
    if (!name.starts_with("boundary_conditions/") || base_name(name) != "mask") continue;
    const Json condition = file.attributes(name.substr(0, name.rfind('/')));
    if (to_lower(to_text(condition.value("bc_type", Json()))) != R"(["periodic"])") continue;
    const Json all = file.attributes("dimensions").value("spatial_dims", Json::array());
    for (const Json& dimension : condition.value("associated_dims", Json::array())) {
      const size_t axis = std::find(all.begin(), all.end(), dimension) - all.begin();
      if (axis < grid.size()) is_periodic[axis] = true;
    }
  }
}

void Block::read(const Variable& variable, int64_t sample, int64_t step, float* out, bool on_grid) const {
  const std::string& layout = variable.layout;
  Shape size = variable.stored.shape;
  Shape corner(size.size());
  for (const auto& [letter, index] : {std::pair('n', sample), {'t', step}}) {
    if (!variable.has(letter)) continue;
    corner[layout.find(letter)] = variable.extent(letter) > 1 ? index : 0;
    size[layout.find(letter)] = 1;
  }
  std::vector<float> box(count_elements(size));
  variable.stored.read_box(corner, size, box.data());

  Shape wanted;
  Shape strides;
  const auto add_axis = [&](size_t axis, int64_t extent) {
    wanted.push_back(extent);
    strides.push_back(axis < size.size() && size[axis] > 1
                          ? count_elements({size.begin() + std::ptrdiff_t(axis) + 1, size.end()})
                          : 0);
  };
  for (size_t axis = 0; axis < layout.size(); ++axis) {
    if (layout[axis] == 'c') add_axis(axis, size[axis]);
  }
  for (size_t axis = 0; axis < grid.size() && (on_grid || variable.is_field()); ++axis)
    add_axis(layout.find(grid_letters[axis]), grid[axis]);
  copy_strided(box.data(), wanted, strides, out);
}

GridFile::GridFile(const Path& path, const Choice& choice) : file(open_arrays(path, choice.names.size())) {
  std::vector<std::vector<std::string>> found;
  found.reserve(choice.names.size());
  for (const std::string& name : choice.names) found.push_back(find_arrays(*file, name));
  const size_t most = std::ranges::max_element(found, {}, &std::vector<std::string>::size) - found.begin();
  for (const std::string& array : found[most]) {
    const std::string group = found[most].size() > 1 ? array.substr(0, array.size() - choice.names[most].size()) : "";
    std::vector<std::string> arrays(found.size());
    for (size_t i = 0; i < found.size(); ++i) arrays[i] = found[i].size() > 1 ? group + choice.names[i] : found[i][0];
    blocks.emplace_back(*file, group, arrays, choice);
  }
}

std::unique_ptr<UserHdf5File> open_arrays(const Path& path, size_t arrays) {
  refuse_classic_netcdf(path);
  return std::make_unique<UserHdf5File>(path, (int64_t{128} << 20) / std::max<size_t>(arrays, 1));
}

std::vector<std::string> list_variables(const UserHdf5File& file) {
  std::vector<std::string> names = file.names();
  std::erase_if(names, [&](const std::string& name) {
    return file.number_type(name).empty() ||
           file.attributes(name).value("CLASS", Json()) == Json::array({"DIMENSION_SCALE"});
  });
  return names;
}

double usual_interval(std::span<const double> times) {
  std::vector<double> intervals;
  for (size_t i = 1; i < times.size(); ++i) {
    if (times[i] > times[i - 1]) intervals.push_back(times[i] - times[i - 1]);
  }
  if (intervals.empty()) return 0;
  const auto middle = intervals.begin() + (std::ssize(intervals) - 1) / 2;
  std::ranges::nth_element(intervals, middle);
  return *middle;
}

bool follows_evenly(double earlier, double later, double interval) {
  return std::abs(later - earlier - interval) < interval / 4;
}

}  // namespace lockstep::grids
