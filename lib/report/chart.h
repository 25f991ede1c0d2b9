#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

/// For the text and the attributes of HTML and SVG.
std::string escape_markup(std::string_view text);

/// That of the nth line of a chart. Those who see few colours can tell them apart too.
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
  bool x_doubles = false;  ///< Powers of two stand evenly apart.
  bool y_from_zero = false;

  /// Points that are not finite are left out, and long series are thinned by taking means.
  std::string to_svg() const;
};

}  // namespace lockstep
