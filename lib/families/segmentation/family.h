#pragma once

#include "lib/families/segmentation/loss.h"
#include "lib/families/segmentation/records.h"
#include "lib/family/predictor.h"
#include "lib/imaging/tiling.h"

namespace lockstep::segmentation {

/// Semantic segmentation; the Family concept says what each member is for. A training batch has "images", uint8
/// [N, crop, crop, bands], "masks", uint8 [N, crop, crop], and "extents", int64 [N, 2]: the height and width that are
/// not padding. A validation batch has whole images of any size, as "image I" and "mask I". Images at full depth are
/// float32 instead, and are standardised already.
class Segmentation {
 public:
  static constexpr const char* kName = kFamilyName;
  using Settings = segmentation::Settings;
  using Model = Segmenter;
  struct Sample {
    Scene scene;
    Purpose purpose = Purpose::train;
    at::Tensor values;  ///< At full depth it takes the place of the scene's image; see DeepScene.
  };

  static std::vector<Importer> importers();
  static std::unique_ptr<Items> generate(const Settings& settings, const std::string& split);

  Segmentation(Settings& settings, const Description& training_data);

  void check(const Reader& reader) const;
  std::shared_ptr<Model> make_model() const { return make_segmenter(settings_.model, std::ssize(settings_.bands)); }
  std::vector<std::string> load_pretrained(Model& model) const {
    return segmentation::load_pretrained(model, settings_.model, std::ssize(settings_.bands));
  }
  LossLayout loss_layout() const { return make_loss_layout(settings_); }
  ScoreLayout score_layout() const;

  Sample load(const Reader& reader, const Draw& draw) const;
  Batch collate(std::span<const Sample> samples) const;
  Sums measure(Model& model, const Batch& batch) const;
  static Terms loss(const Sums& sums, const Counts& counts) { return normalise_losses(sums, counts); }
  MetricTotals score(Model& model, const Batch& batch) const;
  MetricTotals score_ensemble(const Ensemble<Model>& models, const Batch& batch) const;
  Json summarise(const MetricTotals& totals) const;

  static PredictionFiles prediction_files(const Path& input);
  std::string predict(const Ensemble<Model>& models, std::span<const Path> inputs, std::span<const Path> outputs) const;
  std::unique_ptr<Predictor> make_predictor(const Ensemble<Model>& models) const;
  Illustration illustrate(Model& model, const Reader& reader, const Draw& draw) const;

 private:
  class MaskPredictor;

  void check_labels(const Reader& reader) const;

  /// Selects and standardises the bands of float32 values [H, W, the data's bands].
  at::Tensor standardised(const at::Tensor& values) const;
  /// Converts a batch's images [N, H, W, bands] to normalised images [N, bands, H, W].
  at::Tensor normalise(Model& model, const at::Tensor& images) const;

  // Validation and predict share these, so that they agree in every pixel.
  std::vector<Window> windows(int64_t length) const;
  /// The logits [classes, height, width] of one tile of `strip`, [height, W, bands], averaged as probabilities over the
  /// models and the mirror images.
  at::Tensor tile_logits(std::span<Model* const> models, const at::Tensor& strip, const Window& across) const;

  Settings settings_;
  int64_t classes_ = 0;
  int data_bands_ = 0;
  Classes data_classes_;
  Depth depth_;
  LabelMap labels_{};
  std::vector<double> mean_;  // On the scale 0 to 1.
  std::vector<double> deviation_;
  Json legend_;
};

/// Returns the class with the largest logit, as int64 [height, width]. In a tie, the first class wins.
inline at::Tensor likeliest_classes(const at::Tensor& logits) { return std::get<1>(logits.max(0)); }

}  // namespace lockstep::segmentation
