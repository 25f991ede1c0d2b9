#include "lib/families/forecasting/import/sources.h"
#include "lib/families/forecasting/picture.h"

namespace lockstep::forecasting {
namespace {

Findings examine(const Description& description, const Record& record, const std::string& /*where*/) {
  Findings findings;
  findings.see_values(record[description.field_index("tracks")]);
  return findings;
}

SamplePicture draw(const Description& description, const StoredSample& stored) {
  const Horizon horizon{description.attributes.at("observed_steps"), description.attributes.at("future_steps")};
  return {draw_scene(Scene::read(stored, horizon, /*with_edges=*/false), {}),
          stored.read("name").text() + ": past black, future green"};
}

}  // namespace

Review review() { return {.examine = examine, .draw = draw}; }

}  // namespace lockstep::forecasting
