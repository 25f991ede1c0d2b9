#pragma once

#include "lib/families/points/loss.h"
#include "lib/families/points/records.h"
#include "lib/families/points/settings.h"
#include "lib/family/predictor.h"

namespace lockstep::points {

/// Point-cloud upsampling; the Family concept says what each member is for. A training batch has "inputs" and
/// "targets", float32 [B, points, 3]. A validation batch has clouds of any size, as "input I" and "target I", and
/// "categories", int64 [B].
class Points {
 public:
  static constexpr const char* kName = kFamilyName;
  using Settings = points::Settings;
  using Model = Upsampler;
  struct Sample {
    Clouds clouds;
    int64_t category = 0;
    Purpose purpose = Purpose::train;
  };

  static std::vector<Importer> importers();
  static std::unique_ptr<Items> generate(const Settings& settings, const std::string& split);

  Points(Settings& settings, const Description& training_data);

  static void check(const Reader& reader);
  std::shared_ptr<Model> make_model() const { return std::make_shared<Model>(settings_.model); }
  std::vector<std::string> load_pretrained(Model& model) const;
  static LossLayout loss_layout() { return make_loss_layout(); }
  static ScoreLayout score_layout();

  Sample load(const Reader& reader, const Draw& draw) const;
  static Batch collate(std::span<const Sample> samples);
  Sums measure(Model& model, const Batch& batch) const;
  static Terms loss(const Sums& sums, const Counts& counts) { return normalise_losses(sums, counts); }
  MetricTotals score(Model& model, const Batch& batch) const;
  static Json summarise(const MetricTotals& totals);

  PredictionFiles prediction_files(const Path& input) const;
  std::string predict(const Ensemble<Model>& models, std::span<const Path> inputs, std::span<const Path> outputs) const;
  std::unique_ptr<Predictor> make_predictor(const Ensemble<Model>& models) const;
  Illustration illustrate(Model& model, const Reader& reader, const Draw& draw) const;

 private:
  class CloudPredictor;

  Settings settings_;
  ops::Distance distance_;
  Frame training_frame_;
};

}  // namespace lockstep::points
