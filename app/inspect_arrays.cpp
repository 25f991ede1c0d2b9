#include "app/inspect_arrays.h"

#include <fmt/ranges.h>

#include <cmath>

#include "data_hdf5/grids/grid_file.h"
#include "lib/core/text.h"

namespace lockstep {
namespace {

/// Summarises the first values of a variable, about `budget` of them.
Json summarise_values(const CfVariable& variable, double budget) {
  constexpr int64_t kAtOnce = 1 << 22;
  // The box covers the last axes whole, and slides along the axis before them.
  Shape size = variable.shape;
  int64_t cells = 1;
  for (size_t axis = size.size(); axis-- > 0;)
    cells *= size[axis] = std::min(size[axis], std::max<int64_t>(1, kAtOnce / std::max<int64_t>(cells, 1)));
  Shape corner(size.size());
  int64_t read = 0;
  int64_t valid = 0;
  double least = INFINITY;
  double most = -INFINITY;
  double sum = 0;
  bool is_whole = cells == 0;
  for (std::vector<double> values; !is_whole && (read == 0 || budget > 0);) {
    Shape box = size;
    for (size_t axis = 0; axis < box.size(); ++axis)
      box[axis] = std::min(box[axis], variable.shape[axis] - corner[axis]);
    values.resize(count_elements(box));
    variable.read_box(corner, box, values.data());
    for (const double value : values) {
      if (std::isnan(value)) continue;
      ++valid;
      least = std::min(least, value);
      most = std::max(most, value);
      sum += value;
    }
    read += std::ssize(values);
    budget -= static_cast<double>(values.size());
    is_whole = true;
    for (size_t axis = size.size(); is_whole && axis-- > 0;) {
      corner[axis] += size[axis];
      is_whole = corner[axis] >= variable.shape[axis];
      if (is_whole) corner[axis] = 0;
    }
  }
  Json summary = {{"cells_read", read}, {"is_whole", is_whole}, {"missing", read - valid},
                  {"min", nullptr},     {"max", nullptr},       {"mean", nullptr}};
  if (valid > 0) summary.update({{"min", least}, {"max", most}, {"mean", sum / static_cast<double>(valid)}});
  return summary;
}

}  // namespace

Json inspect_arrays(const Path& path, Log& log) {
  constexpr size_t kMostListed = 200;
  constexpr double kMostValues = 1 << 28;  // So that a file of any size is listed within seconds.
  const std::vector<std::string> names = grids::list_variables(*grids::open_arrays(path, 1));
  log.info("{}: {}", path.string(), format_count(std::ssize(names), "variable"));
  const size_t listed = std::min(names.size(), kMostListed);
  const auto file = grids::open_arrays(path, std::min<size_t>(listed, 8));
  Json variables = Json::object();
  for (const std::string& name : std::span(names).first(listed)) {
    const CfVariable variable(*file, name);
    Json& about = variables[name] = {{"shape", variable.shape},
                                     {"dimensions", variable.dimensions},
                                     {"stored", variable.stored_type},
                                     {"units", variable.text("units")}};
    about.update(summarise_values(variable, kMostValues / static_cast<double>(listed)));
    std::vector<std::string> axes(variable.shape.size());
    for (size_t axis = 0; axis < variable.shape.size(); ++axis)
      axes[axis] = trim(fmt::format("{} {}", variable.dimensions[axis], variable.shape[axis]));
    const std::string range = about["min"].is_null()
                                  ? "no valid value"
                                  : fmt::format("{:.7g} to {:.7g}, mean {:.7g}", about["min"].get<double>(),
                                                about["max"].get<double>(), about["mean"].get<double>());
    log.info("  {}: {} ({}){}; {}; {} missing{}", name, variable.stored_type, fmt::join(axes, ", "),
             variable.text("units").empty() ? "" : " in " + variable.text("units"), range,
             format_count(about["missing"], "cell"),
             about["is_whole"] ? "" : fmt::format(", in the first {}", format_count(about["cells_read"], "cell")));
  }
  if (listed < names.size()) log.info("  and {} more", names.size() - listed);
  return {{"kind", "arrays"}, {"variables", variables}};
}

}  // namespace lockstep
