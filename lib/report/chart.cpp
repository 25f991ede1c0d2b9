#include "lib/report/chart.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace lockstep {
namespace {

using Points = std::vector<std::pair<double, double>>;

constexpr double kWidth = 480;
constexpr double kLeft = 58;
constexpr double kRight = 462;
constexpr double kTop = 34;
constexpr double kBottom = 240;

Points thinned(Points points) {
  constexpr size_t kMostPoints = 400;
  std::erase_if(points, [](const auto& point) { return !std::isfinite(point.first + point.second); });
  const size_t together = points.size() / kMostPoints + 1;
  Points means;
  for (size_t first = 0; first < points.size(); first += together) {
    const size_t end = std::min(first + together, points.size());
    auto& [x, y] = means.emplace_back();
    for (size_t i = first; i < end; ++i) {
      x += points[i].first / static_cast<double>(end - first);
      y += points[i].second / static_cast<double>(end - first);
    }
  }
  return means;
}

/// A range that ends on round numbers.
struct Axis {
  Axis(double least, double most, bool is_whole) {
    const double span = std::max({most - least, 1e-3 * std::abs(most), 1e-12});
    const double power = std::pow(10, std::floor(std::log10(span / 5)));
    for (const double factor : {10, 5, 2, 1}) {
      if (factor * power >= span / 6) tick = factor * power;
    }
    if (is_whole) tick = std::max(tick, 1.0);
    low = std::floor(least / tick) * tick;
    ticks = std::max(1, static_cast<int>(std::ceil((most - low) / tick - 1e-9)));
  }
  double share(double value) const { return (value - low) / (ticks * tick); }

  double low = 0;
  double tick = 1;
  int ticks = 1;
};

std::string text_at(double x, double y, const char* anchor, std::string_view text, const char* more = "") {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}"{}>{}</text>)", x, y, anchor, more,
                     escape_markup(text));
}

}  // namespace

std::string escape_markup(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    escaped +=
        std::string_view("&<>\"'").find(c) == std::string_view::npos ? std::string(1, c) : fmt::format("&#{};", int{c});
  }
  return escaped;
}

const char* series_colour(size_t number) {
  constexpr std::array kColours{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"};
  return kColours[number % kColours.size()];
}

std::string LineChart::to_svg() const {
  std::vector<Points> lines;
  std::array<double, 2> least{INFINITY, y_from_zero ? 0 : INFINITY};
  std::array<double, 2> most{-INFINITY, -INFINITY};
  for (const Series& each : series) {
    for (auto& [x, y] : lines.emplace_back(thinned(each.points))) {
      if (x_doubles) x = std::log2(x);
      least = {std::min(least[0], x), std::min(least[1], y)};
      most = {std::max(most[0], x), std::max(most[1], y)};
    }
  }
  if (least[0] > most[0]) return "";
  const Axis across(least[0], most[0], /*is_whole=*/true);
  const Axis up(least[1], most[1], /*is_whole=*/false);
  const auto x_of = [&](double x) { return std::lerp(kLeft, kRight, across.share(x)); };
  const auto y_of = [&](double y) { return std::lerp(kBottom, kTop, up.share(y)); };

  std::string body = text_at(kLeft, 18, "start", title, R"( font-size="14" font-weight="bold")");
  for (int i = 0; i <= up.ticks; ++i) {
    const double y = up.low + i * up.tick;
    body += fmt::format(R"(<path d="M{} {:.1f}H{}" stroke="#ddd"/>)", kLeft, y_of(y), kRight);
    body += text_at(kLeft - 6, y_of(y) + 4, "end", fmt::format("{:.6g}", std::abs(y) < up.tick / 2 ? 0 : y));
  }
  for (int i = 0; i <= across.ticks; ++i) {
    const double x = across.low + i * across.tick;
    body += text_at(x_of(x), kBottom + 16, "middle", fmt::format("{:.0f}", x_doubles ? std::exp2(x) : x));
  }
  body += text_at((kLeft + kRight) / 2, kBottom + 32, "middle", x_label);

  double height = kBottom + 38;
  for (size_t i = 0; i < series.size(); ++i) {
    const char* colour = series_colour(series[i].colour);
    const std::string stroke = fmt::format(R"(fill="none" stroke="{}" stroke-width="1.6"{})", colour,
                                           series[i].is_dashed ? R"( stroke-dasharray="4 3")" : "");
    std::string corners;
    for (const auto& [x, y] : lines[i]) {
      corners += fmt::format("{:.1f},{:.1f} ", x_of(x), y_of(y));
      if (lines[i].size() > 40) continue;
      body += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.5" fill="{}"><title>{:.5g}</title></circle>)",
                          x_of(x), y_of(y), colour, y);
    }
    body += fmt::format(R"(<polyline points="{}" {}/>)", corners, stroke);
    height += 15;
    body += fmt::format(R"(<path d="M{} {}h22" {}/>)", kLeft, height - 10, stroke) +
            text_at(kLeft + 28, height - 6, "start", series[i].name);
  }
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" role="img" )"
      R"(font-family="sans-serif" font-size="11"><rect width="100%" height="100%" fill="white"/>{2}</svg>)"
      "\n",
      kWidth, height, body);
}

}  // namespace lockstep
