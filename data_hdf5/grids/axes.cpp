#include "data_hdf5/grids/axes.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/formats/line_reader.h"

namespace lockstep::grids {
namespace {

constexpr std::string_view kGridLetters = "xyz";

bool is_named(const CfVariable& variable, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, to_lower(base_name(variable.name))) > 0;
}

bool is_angle_towards(const CfVariable& coordinate, char direction) {
  const std::string units = to_lower(coordinate.text("units"));
  const size_t word = units.find_first_not_of("s_ ", std::string_view("degree").size());
  return units.starts_with("degree") && word != std::string::npos && units[word] == direction;
}

/// The Well says in attributes which axes a field has.
std::string layout_in_the_well(const UserHdf5File& file, const CfVariable& variable) {
  const std::vector<double> by_sample = variable.numbers("sample_varying");
  const std::vector<double> by_time = variable.numbers("time_varying");
  if (by_sample.empty() || by_time.empty()) return "";
  std::string layout = std::string(by_sample[0] != 0 ? "n" : "") + (by_time[0] != 0 ? "t" : "");
  const std::vector<double> varies = variable.numbers("dim_varying");
  const size_t order = variable.name.starts_with("t2_") ? 2 : (variable.name.starts_with("t1_") ? 1 : 0);
  const bool has_all_axes = variable.shape.size() == layout.size() + varies.size() + order;
  for (size_t axis = 0; axis < std::min(varies.size(), kGridLetters.size()); ++axis) {
    if (has_all_axes || varies[axis] != 0) layout += kGridLetters[axis];
  }
  if (layout.size() > variable.shape.size())
    bad_input("{}: the attributes of '{}' do not fit its shape {}", file.path().string(), variable.name,
              variable.shape);
  return layout + std::string(variable.shape.size() - layout.size(), 'c');
}

/// Returns 0 if neither the dimension's name nor its attributes tell.
char role_of_dimension(const CfVariable& dimension) {
  if (is_time(dimension)) return 't';
  if (is_named(dimension, {"n", "sample", "samples", "batch", "case", "trajectory", "member", "number", "ensemble",
                           "realization", "run", "simulation"}))
    return 'n';
  if (is_named(dimension, {"c", "channel", "channels", "component", "components", "variable", "var", "field", "feature",
                           "band", "parameter"}))
    return 'c';
  const bool is_spatial = is_latitude(dimension) || is_longitude(dimension) || !dimension.text("axis").empty() ||
                          !dimension.text("units").empty() ||
                          is_named(dimension, {"x", "y", "z", "row", "rows", "lev", "level", "depth", "height"});
  return is_spatial ? 'x' : 0;
}

/// Variables that share a dimension of the grid get the same letter for it, so their axes may have any order.
void read_netcdf_dimensions(const UserHdf5File& file, std::span<const CfVariable> variables, size_t inputs,
                            std::vector<std::string>& layouts) {
  const auto has_dimensions = [](const CfVariable& variable) {
    return std::ranges::count(variable.dimensions, "") == 0;
  };
  if (!std::ranges::all_of(variables, has_dimensions) || std::ranges::count(layouts, "") != std::ssize(layouts)) return;
  const CfVariable& lead =
      *std::ranges::max_element(variables.first(inputs), {}, [](const auto& v) { return v.shape.size(); });
  std::map<std::string, char> letters;
  size_t grid_axes = 0;
  for (const std::string& name : lead.dimensions) {
    const char role = file.number_type(name).empty() ? 'c' : role_of_dimension(CfVariable(file, name));
    // An unknown first dimension may count samples or be an axis of the grid, which only the shapes can tell.
    if (role == 0 && letters.empty() && lead.shape.size() > 2) return;
    if ((role == 0 || role == 'x') && grid_axes == kGridLetters.size())
      bad_input(
          "{}: '{}' has the dimensions {}, but a grid may have at most three; say with --axes which one counts samples "
          "(n) or channels (c)",
          file.path().string(), lead.name, lead.dimensions);
    letters[name] = role == 0 || role == 'x' ? kGridLetters[grid_axes++] : role;
  }
  for (size_t i = 0; i < variables.size(); ++i) {
    for (const std::string& name : variables[i].dimensions) {
      const bool is_of_time = !file.number_type(name).empty() && is_time(CfVariable(file, name));
      layouts[i] += letters.contains(name) ? letters.at(name) : (is_of_time ? 't' : 'c');
    }
  }
}

/// Reads the layouts of plain arrays from their shapes, and from the lengths of any coordinates.
class ShapeReader {
 public:
  ShapeReader(const UserHdf5File& file, const PlainCoordinates& coordinates, std::span<const CfVariable> variables,
              bool needs_time)
      : variables_(variables), needs_time_(needs_time) {
    if (!coordinates.time.empty()) times_ = file.shape(coordinates.time).back();
    for (const std::string& name : coordinates.of_grid) grid_.push_back(file.shape(name)[0]);
    const auto first_extent = [](const CfVariable& v) { return v.shape.empty() ? 0 : v.shape[0]; };
    share_first_axis_ = std::ranges::all_of(
        variables, [&](const CfVariable& v) { return first_extent(v) == first_extent(variables[0]); });
  }

  /// Fills in the empty layouts, and returns whether that was a guess.
  bool complete(std::vector<std::string>& layouts, size_t inputs) {
    const bool is_guessed = find_grid(layouts, inputs);
    for (size_t i = 0; i < layouts.size(); ++i) {
      if (layouts[i].empty()) layouts[i] = layout_of(variables_[i]);
    }
    return is_guessed;
  }

 private:
  /// The letters n and t with which a layout begins.
  std::string leading(const CfVariable& variable) const {
    const Shape& shape = variable.shape;
    if (shape.empty() || shape == grid_) return "";
    // PDEBench's time coordinate may have one entry more than the fields.
    const auto counts_time = [&](size_t axis) {
      return times_ > 0 && (shape[axis] == times_ || shape[axis] + 1 == times_);
    };
    if (shape.size() > std::max<size_t>(grid_.size(), 1) + 1 && counts_time(1) && !has_grid_at(shape, 1)) return "nt";
    if (shape.size() == grid_.size() + 2 && counts_time(1) && has_grid_at(shape, 2)) return "nt";
    const bool has_samples = std::ranges::any_of(variables_, [&](const CfVariable& other) {
      return &other != &variable && other.shape.size() > shape.size() && other.shape[0] == shape[0] &&
             other.shape[1] == times_;
    });
    if (counts_time(0) && !has_samples) return "t";
    if (needs_time_ && times_ == 0) return "t";
    return share_first_axis_ || has_samples ? "n" : "";
  }

  bool has_grid_at(const Shape& shape, size_t axis) const {
    return !grid_.empty() && axis + grid_.size() <= shape.size() &&
           std::equal(grid_.begin(), grid_.end(), shape.begin() + std::ptrdiff_t(axis));
  }

  Shape after_leading(const CfVariable& variable) const {
    return {variable.shape.begin() + std::ssize(leading(variable)), variable.shape.end()};
  }

  bool find_grid(const std::vector<std::string>& layouts, size_t inputs) {
    for (size_t i = 0; i < layouts.size(); ++i) {
      if (std::ranges::none_of(layouts[i], is_grid_axis)) continue;
      grid_.clear();
      for (size_t axis = 0; axis < layouts[i].size(); ++axis) {
        if (is_grid_axis(layouts[i][axis])) grid_.push_back(variables_[i].shape[axis]);
      }
      return false;
    }
    const auto has_grid = [&](const CfVariable& variable) {
      return std::ranges::any_of(layout_of(variable), is_grid_axis);
    };
    if (!grid_.empty() && std::ranges::any_of(variables_.first(inputs), has_grid)) return false;

    // A field with fewer axes than the largest input shows which of that input's axes are the grid.
    grid_.clear();
    Shape grid = after_leading(
        *std::ranges::max_element(variables_.first(inputs), {}, [](const auto& v) { return count_elements(v.shape); }));
    for (const CfVariable& variable : variables_) {
      if (const Shape own = after_leading(variable); own.size() >= 2 && own.size() < grid.size()) grid = own;
    }
    const auto is_channels = [&](size_t axis) {
      Shape others = grid;
      others.erase(others.begin() + std::ptrdiff_t(axis));
      return grid.size() > kGridLetters.size() ? grid[axis] <= std::ranges::min(others)
                                               : 4 * grid[axis] <= std::ranges::min(others);
    };
    const size_t axes = grid.size();
    if (grid.size() > 1 && is_channels(grid.size() - 1)) grid.pop_back();
    if (grid.size() > 1 && (grid.size() == axes || grid.size() > kGridLetters.size()) && is_channels(0))
      grid.erase(grid.begin());
    grid_ = grid;
    // The first axis of a series may as well count trajectories, with time in the second.
    return (needs_time_ && times_ == 0) || axes != grid.size() || axes > 2;
  }

  std::string layout_of(const CfVariable& variable) const {
    std::string layout = leading(variable);
    const size_t first = layout.size();
    layout.resize(variable.shape.size(), 'c');
    for (const size_t start : {first, layout.size() - std::min(layout.size() - first, grid_.size())}) {
      if (grid_.size() <= kGridLetters.size() && has_grid_at(variable.shape, start))
        return layout.replace(start, grid_.size(), kGridLetters.substr(0, grid_.size()));
    }
    return layout;
  }

  std::span<const CfVariable> variables_;
  bool needs_time_;
  bool share_first_axis_ = false;
  int64_t times_ = 0;
  Shape grid_;
};

}  // namespace

bool is_time(const CfVariable& coordinate) {
  return to_lower(coordinate.text("units")).find(" since ") != std::string::npos || coordinate.text("axis") == "T" ||
         coordinate.text("standard_name") == "time" ||
         is_named(coordinate, {"t", "time", "times", "valid_time", "timestep", "step"});
}

bool is_latitude(const CfVariable& coordinate) {
  return is_angle_towards(coordinate, 'n') || coordinate.text("standard_name") == "latitude" ||
         is_named(coordinate, {"lat", "latitude"});
}

bool is_longitude(const CfVariable& coordinate) {
  return is_angle_towards(coordinate, 'e') || coordinate.text("standard_name") == "longitude" ||
         is_named(coordinate, {"lon", "longitude"});
}

std::vector<std::string> split_names(const std::string& text) {
  std::vector<std::string> names = split_fields(text, ',');
  std::erase(names, "");
  return names;
}

GivenAxes::GivenAxes(const std::string& text) {
  for (const std::string& entry : split_names(text)) {
    const size_t equals = entry.rfind('=');
    const std::string layout = to_lower(trim(entry.substr(equals + 1)));
    const auto is_repeated = [&](char letter) { return letter != 'c' && std::ranges::count(layout, letter) > 1; };
    if (layout.empty() || layout.find_first_not_of("ntcxyz") != std::string::npos ||
        std::ranges::any_of(layout, is_repeated)) {
      bad_input(
          "the layout '{}' must have one letter for each axis: n for samples, t for time, c for channels, and x, y and "
          "z "
          "for the grid, as in ntxyc; only c may be repeated",
          entry);
    }
    if (equals != std::string::npos) {
      add(std::string(trim(entry.substr(0, equals))), layout);
    } else if (!by_rank_.emplace(layout.size(), layout).second) {
      bad_input("two layouts have {} axes; name their variables, as in NAME={}", layout.size(), layout);
    }
  }
}

std::optional<std::string> GivenAxes::of(const std::string& name, const CfVariable& variable) const {
  const size_t rank = variable.shape.size();
  if (const auto named = by_name_.find(name); named != by_name_.end()) {
    if (named->second.size() != rank)
      bad_input("'{}' has the shape {}, but its layout {} has {} axes", name, variable.shape, named->second,
                named->second.size());
    return named->second;
  }
  return by_rank_.contains(rank) ? std::optional(by_rank_.at(rank)) : std::nullopt;
}

PlainCoordinates::PlainCoordinates(const UserHdf5File& file, const std::string& group) {
  const auto find = [&](const std::string& axis, size_t most_axes) -> std::string {
    for (const std::string& name : {axis + "-coordinate", "grid/" + axis, "dimensions/" + axis, axis}) {
      const std::string path = group + name;
      if (!file.contains(path) || file.number_type(path).empty()) continue;
      if (const size_t rank = file.shape(path).size(); rank >= 1 && rank <= most_axes) return path;
    }
    return "";
  };
  time = find("time", 2);
  if (time.empty()) time = find("t", 2);
  for (const char* axis : {"x", "y", "z"}) {
    const std::string name = find(axis, 1);
    if (name.empty()) break;
    of_grid.push_back(name);
  }
}

Layouts find_layouts(const UserHdf5File& file, const PlainCoordinates& coordinates,
                     std::span<const CfVariable> variables, std::vector<std::string> given, size_t inputs,
                     bool needs_time) {
  for (size_t i = 0; i < variables.size(); ++i) {
    if (given[i].empty()) given[i] = GivenAxes(variables[i].text(kLayoutAttribute)).of("", variables[i]).value_or("");
  }
  read_netcdf_dimensions(file, variables, inputs, given);
  for (size_t i = 0; i < variables.size(); ++i) {
    if (given[i].empty()) given[i] = layout_in_the_well(file, variables[i]);
  }
  if (std::ranges::count(given, "") == 0) return {given};
  const bool is_guessed = ShapeReader(file, coordinates, variables, needs_time).complete(given, inputs);
  return {given, is_guessed};
}

}  // namespace lockstep::grids
