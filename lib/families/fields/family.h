#pragma once

#include "lib/families/fields/metrics.h"
#include "lib/families/fields/scaling.h"
#include "lib/families/fields/windows.h"

namespace lockstep::fields {

/// Regression on grids; the Family concept says what each member is for. A batch has "frames" and "coordinates" as
/// Scaling takes them, "targets", [N, lead times, outputs, ...], and "latitudes".
class Fields {
 public:
  static constexpr const char* kName = kFamilyName;
  using Settings = fields::Settings;
  using Model = Network;
  using Sample = NamedTensors;

  static std::vector<Importer> importers() { return {importer()}; }
  static std::unique_ptr<Items> generate(const Settings& settings, const std::string& split) {
    return generate_waves(settings.generated, settings.history, split == "train");
  }
  static std::unique_ptr<Reader> samples_of(const Settings& settings, std::unique_ptr<Reader> records);

  Fields(Settings& settings, const Description& training_data);

  void check(const Reader& reader) const;
  std::shared_ptr<Model> make_model() const;
  std::vector<std::string> load_pretrained(Model& model) const;
  LossLayout loss_layout() const;
  ScoreLayout score_layout() const;

  Sample load(const Reader& reader, const Draw& draw) const;
  Batch collate(std::span<const Sample> samples) const;
  Sums measure(Model& model, const Batch& batch) const;
  Terms loss(const Sums& sums, const Counts& counts) const;
  MetricTotals score(Model& model, const Batch& batch) const { return score_ensemble({{&model}}, batch); }
  MetricTotals score_ensemble(const Ensemble<Model>& models, const Batch& batch) const;
  Json summarise(const MetricTotals& totals) const;

  static PredictionFiles prediction_files(const Path& input);
  std::string predict(const Ensemble<Model>& models, std::span<const Path> inputs, std::span<const Path> outputs) const;
  Illustration illustrate(Model& model, const Reader& reader, const Draw& draw) const;

 private:
  /// Throws unless the channels and the number of axes are those of training, and warns of other differences.
  void compare_with_training(const Plan& other, const std::string& where) const;
  /// Returns each sample's sum for the loss, from the normalised errors.
  at::Tensor sum_loss(const at::Tensor& errors, const at::Tensor& is_valid, const at::Tensor& targets) const;
  /// Returns each sample's count for the loss: its valid cells, or its fields that have some.
  at::Tensor count_for_loss(const at::Tensor& is_valid) const;
  int64_t history() const { return plan_.is_series() ? settings_.history : 0; }

  Plan plan_;
  Settings settings_;
  Scaling scaling_;
  bool has_user_loss_;
};

}  // namespace lockstep::fields
