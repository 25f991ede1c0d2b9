#pragma once

#include "lib/families/classification/records.h"
#include "lib/families/classification/settings.h"
#include "lib/family/predictor.h"

namespace lockstep::classification {

/// Image classification; the Family concept says what each member is for. A batch has "images", uint8 [N, H, W, C],
/// and "labels", int64 [N]. Images at full depth are float32 instead, and are standardised already.
class Classification {
 public:
  static constexpr const char* kName = kFamilyName;
  using Settings = classification::Settings;
  using Model = Classifier;
  struct Sample {
    Image image;
    int64_t label = 0;
    Purpose purpose = Purpose::train;
    at::Tensor values;  ///< At full depth, these standardised values [H, W, C] take the place of the image's pixels.
    MixingDraw mixing;
  };

  static std::vector<Importer> importers();
  static std::unique_ptr<Items> generate(const Settings& settings, const std::string& split);

  Classification(Settings& settings, const Description& training_data);

  void check(const Reader& reader) const;
  std::shared_ptr<Model> make_model() const;
  std::vector<std::string> load_pretrained(Model& model) const;
  static LossLayout loss_layout();
  ScoreLayout score_layout() const;

  Sample load(const Reader& reader, const Draw& draw) const;
  static Batch collate(std::span<const Sample> samples);
  Sums measure(Model& model, const Batch& batch) const;
  static Terms loss(const Sums& sums, const Counts& counts);
  MetricTotals score(Model& model, const Batch& batch) const;
  MetricTotals score_ensemble(const Ensemble<Model>& models, const Batch& batch) const;
  static Json summarise(const MetricTotals& totals);

  static PredictionFiles prediction_files(const Path& input);
  std::string predict(const Ensemble<Model>& models, std::span<const Path> inputs, std::span<const Path> outputs) const;
  std::unique_ptr<Predictor> make_predictor(const Ensemble<Model>& models) const;
  Illustration illustrate(Model& model, const Reader& reader, const Draw& draw) const;

 protected:
  /// Returns logits [N, classes] in the weights' number type, whatever train.precision is.
  at::Tensor logits(Model& model, const Batch& batch) const;

 private:
  class ImagePredictor;

  /// Averages the probabilities over the models and the mirror images, and returns them as logits. `embeddings`, if it
  /// is given, gets those of each model that has any.
  at::Tensor averaged_logits(std::span<Model* const> models, const Batch& batch,
                             std::vector<at::Tensor>* embeddings = nullptr) const;
  /// A readable name for each of the model's classes.
  std::vector<std::string> names_to_show() const;
  MetricTotals score_logits(const at::Tensor& logits, const Batch& batch) const;
  /// `stored` is what Transforms::apply() takes, or pixels of the full depth `depth`.
  Sample transform(Array stored, const Depth& depth, Purpose purpose, Key key, double progress = 1) const;
  /// The training loss of these logits, summed over the samples.
  at::Tensor sum_loss(const at::Tensor& logits, const Batch& batch) const;
  at::Tensor mixed_targets(const Batch& batch, at::ScalarType type) const;
  at::Tensor normalised_images(const Model& model, const Batch& batch) const;

  Settings settings_;
  int64_t classes_ = 0;
  int channels_ = 0;
  std::vector<std::string> class_names_;
  Depth depth_;
  std::vector<std::string> readable_names_;
};

}  // namespace lockstep::classification
