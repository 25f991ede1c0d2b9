#include "lib/families/forecasting/lane_map.h"

namespace lockstep::forecasting {
namespace {

constexpr double kCell = 100;
constexpr Place kHalfWidth{1.9, 1.9};

template <class Visit>
void for_each_cell(const Bounds& bounds, const Visit& visit) {
  const auto cell = [](double at) { return static_cast<int64_t>(std::floor(std::clamp(at / kCell, -1e15, 1e15))); };
  for (int64_t x = cell(bounds.low.x); x <= cell(bounds.high.x); ++x) {
    for (int64_t y = cell(bounds.low.y); y <= cell(bounds.high.y); ++y) visit(std::pair{x, y});
  }
}

}  // namespace

LaneMap::LaneMap(std::vector<Lane> lanes) : lanes_(std::move(lanes)) {
  for (size_t i = 0; i < lanes_.size(); ++i) {
    const Bounds tight = Bounds::of(lanes_[i].centreline);
    bounds_.push_back({tight.low - kHalfWidth, tight.high + kHalfWidth});
    if ((tight.high - tight.low).length() > 5 * kCell) {
      oversized_.push_back(i);
    } else {
      for_each_cell(bounds_.back(), [&](auto cell) { cells_[cell].push_back(i); });
    }
  }
}

std::vector<const Lane*> LaneMap::near(Place centre, double reach) const {
  const Bounds square = Bounds::around(centre, reach);
  std::vector<const Lane*> found;
  const auto look_at = [&](const std::vector<size_t>& numbers) {
    for (const size_t i : numbers) {
      if (bounds_[i].overlaps(square)) found.push_back(&lanes_[i]);
    }
  };
  look_at(oversized_);
  for_each_cell(square, [&](auto cell) {
    if (const auto entry = cells_.find(cell); entry != cells_.end()) look_at(entry->second);
  });
  std::ranges::sort(found);
  found.erase(std::ranges::unique(found).begin(), found.end());
  return found;
}

}  // namespace lockstep::forecasting
