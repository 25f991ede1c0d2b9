#include "lib/families/forecasting/import/generated.h"

#include <numbers>

#include "lib/core/random.h"
#include "lib/families/forecasting/scene.h"
#include "lib/family/generated_data.h"

namespace lockstep::forecasting {
namespace {

constexpr Horizon kHorizon;
constexpr double kLaneWidth = 3.5;
constexpr int kPoints = 10;
constexpr double kSegment = 18;  // Metres, as in Argoverse 1.
constexpr int kSegmentsEachWay = 4;

/// Straight up to `bend`, and from there an arc and straight again.
struct Road {
  Place bend;
  double heading;
  double turn;

  Place at(double along, double to_the_left) const {
    constexpr double kArc = 30;
    const double on_arc = std::clamp(along, 0.0, kArc);
    const double turned = turn * on_arc / kArc;
    const double chord = turned == 0 ? on_arc : on_arc * std::sin(turned / 2) / (turned / 2);
    return bend + Place::toward(heading + turned / 2) * chord +
           Place{along - on_arc, to_the_left}.turned(Place::toward(heading + turned));
  }
};

/// Segments `first` to `end` of one lane, with the ids from `id` on.
void add_lane(const Road& road, double to_the_left, int first, int end, int64_t id, std::vector<Lane>& lanes) {
  for (int segment = first; segment < end; ++segment, ++id) {
    const bool bends = segment == 0 || segment == 1;
    Lane lane{id, {}, {bends && road.turn > 0.3, bends && road.turn < -0.3, segment == -1, bends}, {id - 1}, {id + 1}};
    for (int i = 0; i < kPoints; ++i)
      lane.centreline.push_back(road.at(kSegment * (segment + i / (kPoints - 1.0)), to_the_left));
    lanes.push_back(lane);
  }
}

void add_road(const Road& road, bool forks, std::vector<Lane>& lanes) {
  constexpr int kCount = 2 * kSegmentsEachWay;
  const size_t right = lanes.size();
  const auto id = static_cast<int64_t>(100 * right);
  add_lane(road, 0, -kSegmentsEachWay, kSegmentsEachWay, id, lanes);
  add_lane(road, kLaneWidth, -kSegmentsEachWay, kSegmentsEachWay, id + 20, lanes);
  for (size_t i = right; i < right + kCount; ++i) {
    lanes[i].left = {lanes[i + kCount].id};
    lanes[i + kCount].right = {lanes[i].id};
  }
  if (!forks) return;
  Lane& before = lanes[right + kSegmentsEachWay - 1];
  before.successors.push_back(id + 40);
  const int64_t origin = before.id;
  add_lane({road.bend, road.heading, road.turn - 1.5}, 0, 0, 3, id + 40, lanes);
  lanes[lanes.size() - 3].predecessors = {origin};
}

/// `now` is how far it is along the road at the last observed step.
Track drive(const Road& road, double to_the_left, double now, Role role, Random& random) {
  Track track{role, std::vector<Place>(kHorizon.steps())};
  const double speed = random.uniform(0.6, 1.2);
  const int64_t first = role == Role::other && random.chance(0.4) ? random.below(kHorizon.observed) : 0;
  const int64_t end =
      kHorizon.steps() - (role == Role::other && random.chance(0.4) ? random.below(kHorizon.future) : 0);
  for (int64_t step = first; step < end; ++step) {
    track.places[step] = road.at(now + speed * static_cast<double>(step + 1 - kHorizon.observed), to_the_left) +
                         Place{random.uniform(-0.01, 0.01), random.uniform(-0.01, 0.01)};
  }
  return track;
}

class GeneratedScenes : public Items {
 public:
  GeneratedScenes(int64_t samples, int64_t roads, Key key) : samples_(samples), roads_(roads), key_(key) {}

  const Description& description() const override { return description_; }
  const Survey* survey() const override { return &scene_survey(); }
  int64_t size() const override { return samples_; }
  int64_t typical_bytes() const override { return roads_ * 20'000; }
  uint64_t stamp(int64_t item) const override { return make_key(key_, roads_, item); }

  Record convert(int64_t item) const override {
    Random random(make_key(key_, item));
    Recording recording{kHorizon};
    std::vector<Lane> lanes;
    const Place centre{random.uniform(0, 4000), random.uniform(0, 4000)};
    for (int64_t i = 0; i < roads_; ++i) {
      const auto anywhere = [&] { return random.uniform(-std::numbers::pi, std::numbers::pi); };
      const Road road{centre + Place::toward(anywhere()) * (i == 0 ? 0 : random.uniform(20, 60)), anywhere(),
                      random.uniform(-1.5, 1.5)};
      add_road(road, /*forks=*/i > 0, lanes);
      recording.tracks.push_back(drive(road, 0, random.uniform(-3, 0), i == 0 ? Role::agent : Role::other, random));
      recording.tracks.push_back(drive(road, 0, random.uniform(-45, -25), i == 0 ? Role::av : Role::other, random));
      recording.tracks.push_back(drive(road, kLaneWidth, random.uniform(-40, 0), Role::other, random));
    }
    for (int64_t step = 0; step < kHorizon.observed; ++step)
      recording.seconds.push_back(0.1 * static_cast<double>(step));
    recording.map = std::make_shared<const LaneMap>(std::move(lanes));
    return make_record(recording, fmt::format("scene {}", item));
  }

 private:
  int64_t samples_;
  int64_t roads_;
  Key key_;
  Description description_ = describe(kHorizon);
};

}  // namespace

void GeneratorSettings::declare(Schema& schema) {
  declare_generated_data(schema, *this, "scenes", [&] {
    schema
        .add("data.generated.roads", roads,
             "Number of roads in each generated scene; a road has 3 cars and about 170 lane nodes")
        .within(1, 100);
  });
}

std::unique_ptr<Items> generate_scenes(const GeneratorSettings& settings, bool training) {
  return std::make_unique<GeneratedScenes>(generated_samples(settings, training), settings.roads,
                                           generated_key(settings, training));
}

}  // namespace lockstep::forecasting
