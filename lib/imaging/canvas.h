#pragma once

#include "lib/formats/raster.h"

namespace lockstep {

/// Draws anti-aliased lines and dots on white. Coordinates are in pixels from the top left, and may lie outside the
/// image.
class Canvas {
 public:
  using Place = std::array<double, 2>;
  struct Pen {
    Colour colour;
    double width = 1;
  };

  explicit Canvas(Size size);

  void line(Place from, Place to, const Pen& pen);
  void dot(Place at, const Pen& pen) { line(at, at, pen); }

  const Image& image() const { return image_; }

 private:
  Image image_;
};

}  // namespace lockstep
