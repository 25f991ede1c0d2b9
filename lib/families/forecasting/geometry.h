#pragma once

#include <algorithm>
#include <cmath>
#include <span>

namespace lockstep::forecasting {

/// A position or a vector in the plane, in metres. The default, NaN, means that the position is absent.
struct Place {
  double x = NAN;
  double y = NAN;

  bool is_present() const { return !std::isnan(x); }
  double length() const { return std::sqrt(x * x + y * y); }
  /// The direction in radians. It is 0 for a zero vector, whatever the signs of its zeros.
  double angle() const { return std::atan2(y + 0.0, x + 0.0); }
  /// Rotates this anticlockwise by the angle of the unit vector `by`.
  Place turned(Place by) const { return {by.x * x - by.y * y, by.y * x + by.x * y}; }
  static Place toward(double angle) { return {std::cos(angle), std::sin(angle)}; }

  Place operator+(Place other) const { return {x + other.x, y + other.y}; }
  Place operator-(Place other) const { return {x - other.x, y - other.y}; }
  Place operator*(double factor) const { return {x * factor, y * factor}; }
};

struct Bounds {
  Place low{INFINITY, INFINITY};
  Place high{-INFINITY, -INFINITY};

  static Bounds around(Place centre, double reach) {
    return {centre - Place{reach, reach}, centre + Place{reach, reach}};
  }
  /// The bounding box of the places that are present.
  static Bounds of(std::span<const Place> places) {
    Bounds bounds;
    for (const Place place : places) bounds.add(place);
    return bounds;
  }

  void add(Place place) {
    if (!place.is_present()) return;
    low = {std::min(low.x, place.x), std::min(low.y, place.y)};
    high = {std::max(high.x, place.x), std::max(high.y, place.y)};
  }
  bool overlaps(const Bounds& other) const {
    return low.x <= other.high.x && other.low.x <= high.x && low.y <= other.high.y && other.low.y <= high.y;
  }
};

/// How far a scene extends from the agent along each axis of the agent's frame, in metres.
constexpr double kRange = 100;

inline bool is_in_range(Place local) { return std::abs(local.x) <= kRange && std::abs(local.y) <= kRange; }

/// The agent's coordinate frame: at the last observed step, the agent is at the origin and heads along +x.
struct Frame {
  Frame(Place origin, double angle) : origin(origin), angle(angle), turn_(Place::toward(angle)) {}

  Place to_local(Place city) const { return (city - origin).turned(turn_); }
  Place to_city(Place local) const { return direction_in_city(local) + origin; }
  Place direction_in_city(Place local) const { return local.turned({turn_.x, -turn_.y}); }

  Place origin;
  double angle;

 private:
  Place turn_;
};

}  // namespace lockstep::forecasting
