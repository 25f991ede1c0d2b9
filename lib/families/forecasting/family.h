#pragma once

#include "lib/core/recent_cache.h"
#include "lib/families/forecasting/import/sources.h"
#include "lib/families/forecasting/settings.h"

namespace lockstep::forecasting {

/// Trajectory forecasting; the Family concept says what each member is for. A batch has the tables of its Method, the
/// agents' true futures as "truth", [scenes, future steps, 2], and their "velocities", [scenes, 2].
class Forecasting {
 public:
  static constexpr const char* kName = kFamilyName;
  using Settings = forecasting::Settings;
  using Model = Forecaster;
  using Sample = Inputs;

  static std::vector<Importer> importers() { return with_review(review(), {argoverse_importer()}); }
  static std::unique_ptr<Items> generate(const Settings& settings, const std::string& split) {
    return generate_scenes(settings.generated, split == "train");
  }

  Forecasting(Settings& settings, const Description& training_data);

  void check(const Reader& reader) const;
  std::shared_ptr<Model> make_model() const { return method_->make_model(); }
  std::vector<std::string> load_pretrained(Model& model) const;
  LossLayout loss_layout() const;
  ScoreLayout score_layout() const;

  Sample load(const Reader& reader, const Draw& draw) const;
  static Batch collate(std::span<const Sample> samples) { return join(samples); }
  Sums measure(Model& model, const Batch& batch) const;
  Terms loss(const Sums& sums, const Counts& counts) const;
  MetricTotals score(Model& model, const Batch& batch) const;
  Json summarise(const MetricTotals& totals) const;

  static PredictionFiles prediction_files(const Path& input);
  std::string predict(const Ensemble<Model>& models, std::span<const Path> inputs, std::span<const Path> outputs) const;
  std::unique_ptr<Predictor> make_predictor(const Ensemble<Model>& models) const;
  Illustration illustrate(Model& model, const Reader& reader, const Draw& draw) const;

 private:
  class ScenePredictor;

  Inputs make_inputs(Scene scene, const Draw& draw) const;
  void check_horizon(const Horizon& horizon, const std::string& where) const;

  Settings settings_;
  Horizon horizon_;
  std::unique_ptr<const Method> method_;
  mutable RecentCache<Path, CityMaps> maps_{1};  // Keyed by the folder of predict's inputs.
};

}  // namespace lockstep::forecasting
