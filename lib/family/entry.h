#pragma once

// How the commands see a family, without knowing its types. make_entry.h makes an entry from any `Family`.

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lib/device/precision.h"
#include "lib/family/file_scorer.h"
#include "lib/family/model.h"
#include "lib/family/translation.h"

namespace lockstep {

/// Holds a family's own settings, and makes what depends on them.
class FamilySetup {
 public:
  virtual ~FamilySetup() = default;

  virtual void declare(Schema& schema) = 0;
  virtual std::string model_name() const = 0;
  /// Generates the samples of `data.path=synthetic`, for the split "train" or "val".
  virtual std::unique_ptr<Items> generate(const std::string& split) const = 0;

  /// Fills in the settings that come from the data, and initialises the model from LibTorch's random generator.
  std::unique_ptr<FamilyModel> make_model(const Description& training_data, const Precision& precision) {
    return make_loop(training_data, precision);
  }
  /// The function that subclasses override for make_model(). It keeps its name from release 089d0d6.
  virtual std::unique_ptr<FamilyModel> make_loop(const Description& training_data, const Precision& precision) = 0;

  /// Is called before make_model() when training starts. A family that weighs classes by how many samples they have
  /// calls `count_samples`, on all ranks or on none.
  virtual void weigh_classes(const std::function<std::vector<double>()>& /*count_samples*/) {}

  /// Returns the samples of a split that has just been opened. A family whose sample consists of several stored
  /// records, such as a window of time steps, returns a view of the split.
  virtual std::unique_ptr<Reader> samples_of(std::unique_ptr<Reader> stored) const { return stored; }
};

/// One family in the list that a program passes to run().
struct FamilyEntry {
  std::string name;
  std::vector<Importer> importers;
  std::function<std::unique_ptr<FamilySetup>()> make_setup;
  /// Optional. Translates a YAML file of the family's reference script, and returns nothing for any other file.
  std::function<std::optional<Translation>(const Config& file, int ranks)> translate;
  bool has_batch_norm = true;
  /// Optional. Infers the model's settings from weights that were trained elsewhere, and returns no settings for
  /// weights of another family. With `as_published` it adds the validation transforms that such weights are published
  /// with.
  std::function<Config(const NamedTensors& weights, bool as_published)> infer_settings;
  /// Optional. Scores files for `trainer score`.
  FileScorer scorer;
};

using Families = std::span<const FamilyEntry>;

}  // namespace lockstep
