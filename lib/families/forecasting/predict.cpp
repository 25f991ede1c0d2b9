#include <ATen/ATen.h>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/families/forecasting/family.h"
#include "lib/families/forecasting/picture.h"
#include "lib/families/forecasting/submission.h"
#include "lib/family/finite_prediction.h"
#include "lib/formats/csv.h"
#include "lib/formats/raster.h"

namespace lockstep::forecasting {
namespace {

/// Returns the modes of one scene, the most probable one first.
std::vector<Mode> modes_of(const Forecast& forecast, int64_t scene = 0) {
  const at::Tensor paths = forecast.paths[scene].to(at::kCPU, at::kDouble);
  const at::Tensor chances = forecast.scores[scene].to(at::kCPU, at::kDouble).softmax(0);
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
      text += fmt::format("{},{},{:.6f},{},{:.4f},{:.4f}\n", csv_text(agent), i, modes[i].probability, step++, city.x,
                          city.y);
    }
  }
  return text;
}

std::string describe_forecast(std::span<const Mode> modes, const Scene& scene) {
  const Place truth = scene.agent_at(scene.horizon.observed + std::ssize(modes[0].places) - 1);
  double miss = INFINITY;
  for (const Mode& mode : modes) miss = std::min(miss, (mode.places.back() - truth).length());
  return fmt::format(
      "{} and {}; the most probable of {} has a probability of {:.0f}%{}",
      format_count(std::ssize(scene.tracks), "track"), format_count(std::ssize(scene.graph.lanes), "lane"),
      format_count(std::ssize(modes), "mode"), 100 * modes[0].probability,
      truth.is_present() ? fmt::format(", and the nearest mode ends {:.2f} m from the true position", miss) : "");
}

struct LoadedScene {
  Scene scene;
  std::string agent;  // Empty for a packed scene.
  Inputs inputs;
};

}  // namespace

class Forecasting::ScenePredictor : public Predictor {
 public:
  ScenePredictor(const Forecasting& family, const Ensemble<Model>& models)
      : family_(family), settings_(family.settings_), models_(models) {}

  PredictionFiles files(const Path& input) const override {
    if (prediction_files(input).inputs.empty()) return {};
    return {{input}, outputs_of_packed(input.filename())};
  }
  std::vector<std::string> outputs_of_packed(const Path& name) const override {
    std::vector<std::string> outputs = PredictionFiles::named_after(name, {".csv", ".png"}).outputs;
    if (!settings_.pictures) outputs.pop_back();
    return outputs;
  }

  bool choose_table(const std::string& extension) override {
    submission_ = Submission::for_extension(extension, family_.horizon_, settings_.model.future_steps.value());
    return submission_.has_value();
  }
  void write_table(const Path& path, std::span<const TableRecord> records) const override {
    submission_.value().write(path, records);
  }

  bool takes_batches() const override { return true; }
  std::string memory_advice() const override { return "lower validate.batch"; }

  std::any read(const PredictionSample& sample) const override {
    LoadedScene loaded = sample.split != nullptr ? read_packed(sample) : read_file(sample.inputs[0]);
    if (submission_) submission_->check_scene(sample.name, loaded.agent);
    loaded.inputs = family_.make_inputs(loaded.scene, {.purpose = Purpose::validate});
    return loaded;
  }

  std::vector<std::string> predict(std::span<const PredictionSample> samples) const override {
    const Model& model = models_.only();
    const auto loaded = [](const PredictionSample& sample) -> const LoadedScene& {
      return std::any_cast<const LoadedScene&>(sample.loaded);
    };
    std::vector<Inputs> inputs;
    inputs.reserve(samples.size());
    for (const PredictionSample& sample : samples) inputs.push_back(loaded(sample).inputs);
    Batch batch = join(inputs);
    for (auto& [name, tensor] : batch.tensors) tensor = tensor.to(model.parameters()[0].device());
    const Forecast forecast = model.forward(batch);

    std::vector<std::string> results;
    for (int64_t i = 0; i < std::ssize(samples); ++i) {
      const PredictionSample& sample = samples[i];
      const auto& [scene, agent, unused] = loaded(sample);
      check_prediction_is_finite(forecast.paths[i], sample.name);
      check_prediction_is_finite(forecast.scores[i], sample.name);
      const std::vector<Mode> modes = modes_of(forecast, i);
      results.push_back(submission_ ? Submission::record_of(modes, scene, agent) : describe_forecast(modes, scene));
      if (!submission_) write_atomically(sample.outputs[0], as_csv(modes, scene, agent.empty() ? "AGENT" : agent));
      if (const auto path = sample.further_output(".png")) write_png(*path, draw_scene(scene, modes));
    }
    return results;
  }

 private:
  LoadedScene read_packed(const PredictionSample& sample) const {
    family_.check_horizon(Horizon::of(sample.split->description()), sample.split->name());
    if (settings_.lanes && sample.split->description().attributes.value("scenes_with_lanes", 1) == 0) {
      bad_input(
          "{} was packed without a map, but the model was trained with lanes; set data.lanes=false to predict without "
          "a map",
          sample.split->name());
    }
    return {Scene::read(*sample.split->open(sample.index), family_.horizon_, family_.method_->needs_edges)};
  }

  LoadedScene read_file(const Path& input) const {
    const Path folder = settings_.predict_maps.empty() ? absolute(input).parent_path() : Path(settings_.predict_maps);
    const auto find_maps = [&] { return (settings_.predict_maps.empty() ? CityMaps::near : CityMaps::in)(folder); };
    const Recording recording = is_argoverse2_scene(input)
                                    ? read_argoverse2(input)
                                    : read_argoverse1(input, *family_.maps_.get(folder, find_maps));
    family_.check_horizon(recording.horizon, input);
    if (settings_.lanes && !recording.map) {
      bad_input(
          "{} has no map, but the model was trained with lanes; {}, or set data.lanes=false to predict without a map",
          input.string(),
          is_argoverse2_scene(input) ? "add the missing " + map_beside(input).string()
                                     : "set predict.maps to the folder of the vector maps");
    }
    // The scene goes through a record, so that it is rounded as the training data was.
    const Description description = describe(family_.horizon_);
    const UnpackedSample stored(description, with_context(input, [&] { return make_record(recording, ""); }), input);
    return {Scene::read(stored, family_.horizon_, family_.method_->needs_edges), recording.agent_id};
  }

  const Forecasting& family_;
  const Settings& settings_;
  const Ensemble<Model>& models_;
  std::optional<Submission> submission_;
};

std::unique_ptr<Predictor> Forecasting::make_predictor(const Ensemble<Model>& models) const {
  models.only();
  return std::make_unique<ScenePredictor>(*this, models);
}

PredictionFiles Forecasting::prediction_files(const Path& input) {
  if (!is_argoverse1_scene(input) && !is_argoverse2_scene(input)) return {};
  return PredictionFiles::named_after(input, {".csv", ".png"});
}

std::string Forecasting::predict(const Ensemble<Model>& models, std::span<const Path> inputs,
                                 std::span<const Path> outputs) const {
  return make_predictor(models)->predict_files(inputs, outputs);
}

Illustration Forecasting::illustrate(Model& model, const Reader& reader, const Draw& draw) const {
  const Inputs sample = load(reader, draw);
  const auto stored = reader.open(draw.index);
  return {
      {draw_scene(Scene::read(*stored, horizon_, /*with_edges=*/false), modes_of(model.forward(join({&sample, 1}))))},
      stored->read("name").text() + ": past black, truth green, modes red"};
}

}  // namespace lockstep::forecasting
