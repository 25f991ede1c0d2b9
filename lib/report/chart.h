#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

/// Escapes text for use in the content and attributes of HTML and SVG.
std::string escape_markup(std::string_view text);

/// Returns the colour of a chart's nth line, from a palette that colour-blind readers can tell apart.
const char* series_colour(size_t number);

struct LineChart {
  struct Series {
    std::string name;
    std::vector<std::pair<double, double>> points;
    size_t colour = 0;
    bool is_dashed = false;
  };

  std::string title;
  std::string x_label;
  std::vector<Series> series;
  bool x_doubles = false;  ///< Use a base-2 logarithmic x axis.
  bool y_from_zero = false;

  /// Draws the chart. Points that are not finite are left out, and long series are downsampled by averaging.
  std::string to_svg() const;
};

}  // namespace lockstep
