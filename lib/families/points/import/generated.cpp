#include "lib/families/points/import/generated.h"

#include <cmath>
#include <numbers>

#include "lib/families/points/import/surface_sampler.h"
#include "lib/families/points/models/encoder.h"
#include "lib/family/generated_data.h"

namespace lockstep::points {
namespace {

/// A regular polygon, swept around the y axis.
struct Kind {
  const char* name;
  int corners;
  double from_axis;
};
constexpr std::array kKinds{Kind{"ellipsoid", 24, 0}, Kind{"ring", 12, 2.5}, Kind{"double cone", 4, 0}};

Geometry make_mesh(const Kind& kind, Random& random) {
  constexpr int64_t kSweeps = 24;
  const Point stretch{random.uniform(0.4, 1), random.uniform(0.4, 1), random.uniform(0.4, 1)};
  const auto vertex = [&](int64_t sweep, int64_t corner) {
    return sweep % kSweeps * kind.corners + corner % kind.corners;
  };
  Geometry mesh;
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
    for (int corner = 0; corner < kind.corners; ++corner) {
      const double around = 2 * std::numbers::pi * sweep / kSweeps;
      const double up = 2 * std::numbers::pi * corner / kind.corners;
      const double reach = kind.from_axis + std::cos(up);
      mesh.points.push_back(
          {stretch[0] * reach * std::cos(around), stretch[1] * std::sin(up), stretch[2] * reach * std::sin(around)});
      mesh.triangles.push_back({vertex(sweep, corner), vertex(sweep + 1, corner), vertex(sweep, corner + 1)});
      mesh.triangles.push_back({vertex(sweep + 1, corner + 1), vertex(sweep + 1, corner), vertex(sweep, corner + 1)});
    }
  }
  return mesh;
}

class GeneratedShapes : public Items {
 public:
  explicit GeneratedShapes(const GeneratedSplit& split)
      : split_(split), description_(describe({kKinds[0].name, kKinds[1].name, kKinds[2].name})) {
    // Synthetic data has no survey.
    description_.attributes.update({{"input_points", split.input_points}, {"target_points", split.target_points}});
  }

  const Description& description() const override { return description_; }
  const Survey* survey() const override { return &cloud_survey(); }
  int64_t size() const override { return split_.samples; }
  int64_t typical_bytes() const override { return 12 * (split_.input_points + split_.target_points); }
  uint64_t stamp(int64_t item) const override {
    return make_key(split_.key, split_.input_points, split_.target_points, item);
  }

  Record convert(int64_t item) const override {
    Random random(make_key(split_.key, item));
    const int64_t category = item % std::ssize(kKinds);
    const Geometry mesh = make_mesh(kKinds[category], random);
    return make_record(sample_surface(mesh, split_.input_points, split_.target_points, random.bits()), category,
                       fmt::format("shape {}", item));
  }

 private:
  GeneratedSplit split_;
  Description description_;
};

}  // namespace

void GeneratorSettings::declare(Schema& schema) {
  declare_generated_data(schema, *this, "shapes", [&] {
    schema
        .add("data.generated.points", points,
             "Number of points in each generated input cloud; unset means data.input_points, or else 512")
        .within(kFewestPoints, 1 << 20);
  });
}

std::unique_ptr<Items> generate_shapes(const GeneratedSplit& split) { return std::make_unique<GeneratedShapes>(split); }

}  // namespace lockstep::points
