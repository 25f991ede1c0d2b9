#pragma once

// A family without its types, which is all that the commands see. loop.h makes one from any Family.

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lib/device/precision.h"
#include "lib/family/translation.h"
#include "lib/train/step/step_input.h"

namespace lockstep {

class Replica;

/// A family with its model.
class FamilyModel {
 public:
  virtual ~FamilyModel() = default;

  virtual torch::nn::Module& model() = 0;
  virtual std::vector<std::string> load_pretrained() = 0;
  virtual LossLayout loss_layout() const = 0;
  virtual ScoreLayout score_layout() const = 0;
  virtual void check(const Reader& reader) const = 0;

  /// Thread-safe.
  virtual Batch make_batch(const Reader& reader, const Draws& draws) const = 0;

  /// Forward and backward over this rank's micro-batches of one step, of which it may have none. Collective.
  virtual void accumulate(Replica& replica, const StepInput& input) = 0;

  /// A forward pass as in training, but without gradients, to count its work.
  virtual void rehearse(const Batch& batch) { score(batch); }

  virtual MetricTotals score(const Batch& batch) = 0;
  virtual Json summarise(const MetricTotals& totals) const = 0;

  /// Without images, if the family draws none.
  virtual Illustration illustrate(const Reader& /*reader*/, const Draw& /*draw*/) { return {}; }

  virtual PredictionFiles prediction_files(const Path& input) const = 0;
  /// With the models of `loops`, which one FamilySetup made, as it did this.
  virtual std::string predict(std::span<const std::unique_ptr<FamilyModel>> loops, std::span<const Path> inputs,
                              std::span<const Path> outputs) = 0;
};

/// A family's settings.
class FamilySetup {
 public:
  virtual ~FamilySetup() = default;

  virtual void declare(Schema& schema) = 0;
  virtual std::string model_name() const = 0;
  virtual std::unique_ptr<Items> generate(const std::string& split) const = 0;
  /// Fills in the settings that come from the data, and makes the model from LibTorch's random generator.
  virtual std::unique_ptr<FamilyModel> make_loop(const Description& training_data, const Precision& precision) = 0;
};

struct FamilyEntry {
  std::string name;
  std::vector<Importer> importers;
  std::function<std::unique_ptr<FamilySetup>()> make_setup;
  /// If set: nothing, unless the file is a recipe of the family's reference script.
  std::function<std::optional<Translation>(const Config& file, int ranks)> translate;
  bool has_batch_norm = true;
  /// If set: the settings that weights from elsewhere give away, with `as_published` also how such are scored; none if
  /// they are not of this family.
  std::function<Config(const NamedTensors& weights, bool as_published)> infer_settings;
};

using Families = std::span<const FamilyEntry>;

}  // namespace lockstep
