#pragma once

#include "lib/families/forecasting/scene.h"
#include "lib/formats/image.h"

namespace lockstep::forecasting {

struct Mode {
  double probability = 0;
  std::vector<Place> places;  ///< In the scene's frame.
};

/// Draws a scene and its forecast. North is up, and a bar in the corner is 10 m long. Lanes are grey, other tracks
/// blue, the agent's past black and its true future green. The modes are red, and a more probable mode is drawn more
/// strongly.
Image draw_scene(const Scene& scene, std::span<const Mode> modes);

}  // namespace lockstep::forecasting
