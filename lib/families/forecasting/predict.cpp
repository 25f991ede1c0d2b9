#include <ATen/ATen.h>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/families/forecasting/family.h"
#include "lib/families/forecasting/picture.h"
#include "lib/family/finite_prediction.h"
#include "lib/formats/csv.h"
#include "lib/formats/raster.h"

namespace lockstep::forecasting {
namespace {

/// Returns the modes of the first scene, the most probable one first.
std::vector<Mode> modes_of(const Forecast& forecast) {
  const at::Tensor paths = forecast.paths[0].to(at::kCPU, at::kDouble);
  const at::Tensor chances = forecast.scores[0].to(at::kCPU, at::kDouble).softmax(0);
  const auto places = paths.accessor<double, 3>();
  std::vector<Mode> modes(paths.size(0));
  for (int64_t i = 0; i < paths.size(0); ++i) {
    modes[i].probability = chances[i].item<double>();
    for (int64_t step = 0; step < paths.size(1); ++step)
      modes[i].places.push_back({places[i][step][0], places[i][step][1]});
  }
  std::ranges::stable_sort(modes, std::greater(), &Mode::probability);
  return modes;
}

std::string as_csv(std::span<const Mode> modes, const Scene& scene, const std::string& agent) {
  std::string text = "TRACK_ID,MODE,PROBABILITY,STEP,X,Y\n";
  for (size_t i = 0; i < modes.size(); ++i) {
    for (int64_t step = scene.horizon.observed; const Place place : modes[i].places) {
      const Place city = scene.frame.to_city(place);
      text += fmt::format("{},{},{:.6f},{},{:.4f},{:.4f}\n", csv_field(agent), i, modes[i].probability, step++, city.x,
                          city.y);
    }
  }
  return text;
}

}  // namespace

PredictionFiles Forecasting::prediction_files(const Path& input) {
  if (!is_argoverse1_scene(input) && !is_argoverse2_scene(input)) return {};
  return PredictionFiles::named_after(input, {".csv", ".png"});
}

std::string Forecasting::predict(const Ensemble<Model>& models, std::span<const Path> inputs,
                                 std::span<const Path> outputs) const {
  const Model& model = models.only();
  const Path& input = inputs[0];
  const Path folder = settings_.predict_maps.empty() ? absolute(input).parent_path() : Path(settings_.predict_maps);
  const auto find_maps = [&] { return (settings_.predict_maps.empty() ? CityMaps::near : CityMaps::in)(folder); };
  const Recording recording =
      is_argoverse2_scene(input) ? read_argoverse2(input) : read_argoverse1(input, *maps_.get(folder, find_maps));
  check_horizon(recording.horizon, input);
  if (settings_.lanes && !recording.map) {
    bad_input(
        "{} has no map, but the model was trained with lanes; {}, or set data.lanes=false to predict without a map",
        input.string(),
        is_argoverse2_scene(input) ? "add the missing " + map_beside(input).string()
                                   : "set predict.maps to the folder of the vector maps");
  }
  // The scene goes through a record, so that it is rounded as the training data was.
  const Description description = describe(horizon_);
  const UnpackedSample stored(description, with_context(input, [&] { return make_record(recording, ""); }), input);
  const Scene scene = Scene::read(stored, horizon_, method_->needs_edges);

  const Inputs sample = make_inputs(scene, {.purpose = Purpose::validate});
  Batch batch = join({&sample, 1});
  for (auto& [name, tensor] : batch.tensors) tensor = tensor.to(model.parameters()[0].device());
  const Forecast forecast = model.forward(batch);
  check_prediction_is_finite(forecast.paths, input);
  check_prediction_is_finite(forecast.scores, input);
  const std::vector<Mode> modes = modes_of(forecast);
  write_atomically(outputs[0], as_csv(modes, scene, recording.agent_id));
  write_png(outputs[1], draw_scene(scene, modes));

  const Place truth = scene.agent_at(horizon_.observed + std::ssize(modes[0].places) - 1);
  double miss = INFINITY;
  for (const Mode& mode : modes) miss = std::min(miss, (mode.places.back() - truth).length());
  return fmt::format(
      "{} and {}; the most probable of {} has a probability of {:.0f}%{}",
      format_count(std::ssize(scene.tracks), "track"), format_count(std::ssize(scene.graph.lanes), "lane"),
      format_count(std::ssize(modes), "mode"), 100 * modes[0].probability,
      truth.is_present() ? fmt::format(", and the nearest mode ends {:.2f} m from the true position", miss) : "");
}

Illustration Forecasting::illustrate(Model& model, const Reader& reader, const Draw& draw) const {
  const Inputs sample = load(reader, draw);
  const auto stored = reader.open(draw.index);
  return {
      {draw_scene(Scene::read(*stored, horizon_, /*with_edges=*/false), modes_of(model.forward(join({&sample, 1}))))},
      stored->read("name").text() + ": past black, truth green, modes red"};
}

}  // namespace lockstep::forecasting
