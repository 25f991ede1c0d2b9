#include "lib/families/forecasting/picture.h"

#include <ranges>

#include "lib/imaging/canvas.h"

namespace lockstep::forecasting {

Image draw_scene(const Scene& scene, std::span<const Mode> modes) {
  constexpr int kSide = 800;
  Bounds shown = Bounds::around(scene.frame.origin, 15);
  for (const Place place : scene.tracks[0].places) shown.add(scene.frame.to_city(place));
  for (const Mode& mode : modes) shown.add(scene.frame.to_city(mode.places.back()));
  const Place centre = (shown.low + shown.high) * 0.5;
  const double scale = kSide / (20 + std::max(shown.high.x - shown.low.x, shown.high.y - shown.low.y));

  Canvas canvas({kSide, kSide});
  const auto draw = [&](std::span<const Place> places, const Canvas::Pen& pen, double end_width) {
    std::optional<Canvas::Place> last;
    for (const Place place : places) {
      if (!place.is_present()) continue;
      const Place seen = (scene.frame.to_city(place) - centre) * scale;
      const Canvas::Place pixel{kSide / 2.0 + seen.x, kSide / 2.0 - seen.y};
      canvas.line(last.value_or(pixel), pixel, pen);
      last = pixel;
    }
    if (last) canvas.dot(*last, {pen.colour, end_width});
  };
  const auto past = [&](const Track& track) { return std::span(track.places).first(scene.horizon.observed); };
  for (const LaneGraph::Polyline& lane : scene.graph.lanes) draw(lane.points, {{200, 200, 200}, 2}, 5);
  for (const Track& track : std::span(scene.tracks).subspan(1)) draw(past(track), {{90, 140, 220}, 2}, 8);
  draw(std::span(scene.tracks[0].places).subspan(scene.horizon.observed - 1), {{20, 160, 70}, 4}, 11);
  for (size_t i = modes.size(); i-- > 0;) {
    const double weight = modes[i].probability / modes[0].probability;
    const auto pale = static_cast<uint8_t>(170 * (1 - weight));
    draw(modes[i].places, {{235, pale, static_cast<uint8_t>(pale / 2)}, 1 + 1.5 * weight}, 5 + 4 * weight);
  }
  draw(past(scene.tracks[0]), {{0, 0, 0}, 4}, 11);
  canvas.line({20, kSide - 20}, {20 + 10 * scale, kSide - 20}, {{0, 0, 0}, 2});
  return canvas.image();
}

}  // namespace lockstep::forecasting
