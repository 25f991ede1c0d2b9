#pragma once

#include "lib/families/volume/inference.h"
#include "lib/families/volume/models/unet.h"
#include "lib/families/volume/settings.h"
#include "lib/family/predictor.h"

namespace lockstep::volume {

/// 3D segmentation; the Family concept says what each member is for. A training batch has "images", float32
/// [N, channels, z, y, x], and "labels", int8 [N, z, y, x]. A validation batch has separate tensors for each case.
class Volume {
 public:
  static constexpr const char* kName = kFamilyName;
  using Settings = volume::Settings;
  using Model = Network;
  struct Sample {
    std::vector<Patch> patches;
    // Only for validation.
    std::optional<Array> name;
    std::optional<Prepared> whole;
  };

  static std::vector<Importer> importers();
  static std::unique_ptr<Items> generate(const Settings& settings, const std::string& split);

  Volume(Settings& settings, const Description& training_data);

  void check(const Reader& reader) const;
  std::shared_ptr<Model> make_model() const;
  std::vector<std::string> load_pretrained(Model& model) const;
  LossLayout loss_layout() const;
  ScoreLayout score_layout() const;

  Sample load(const Reader& reader, const Draw& draw) const;
  Batch collate(std::span<const Sample> samples) const;
  Sums measure(Model& model, const Batch& batch) const;
  Terms loss(const Sums& sums, const Counts& counts) const;
  MetricTotals score(Model& model, const Batch& batch) const;
  MetricTotals score_ensemble(const Ensemble<Model>& models, const Batch& batch) const;
  Json summarise(const MetricTotals& totals) const;

  PredictionFiles prediction_files(const Path& input) const;
  std::string predict(const Ensemble<Model>& models, std::span<const Path> inputs, std::span<const Path> outputs) const;
  std::unique_ptr<Predictor> make_predictor(const Ensemble<Model>& models) const;
  Illustration illustrate(Model& model, const Reader& reader, const Draw& draw) const;

 private:
  class ScanPredictor;

  SlidingWindow sliding_window() const;

  Plan plan_;
  Targets targets_;
  Topology topology_;
  Settings settings_;
  Loss loss_;
  Targets scored_;  // What the metrics are computed for.
};

}  // namespace lockstep::volume
