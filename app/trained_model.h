#pragma once

#include "app/configuration.h"
#include "lib/train/checkpoint/checkpoint.h"
#include "lib/train/run_settings.h"

namespace lockstep {

/// The metadata key under which an exported file stores {"settings", "data", "step"}.
constexpr const char* kExportKey = "lockstep_export";

/// Loads the model of --ckpt onto this rank's device. It takes the settings stored in the file, with those of -f and
/// `assignments` applied over them. If --ckpt names several, all models get the settings of the first.
struct TrainedModel {
  /// Collective.
  TrainedModel(const Arguments& arguments, const std::vector<std::string>& assignments, const Context& context);

  /// Where a model comes from.
  struct Origin {
    Path file;
    std::string train_hash;       ///< The content hash of its training data, if that is known.
    std::optional<int64_t> fold;  ///< Its data.fold.
  };

  std::vector<FamilyModel*> all_models() const;

  Path path;  ///< The file of the first model.
  int64_t step = 0;
  std::unique_ptr<RunSettings> job;                 ///< The settings.
  std::vector<std::unique_ptr<FamilyModel>> loops;  ///< One model for each checkpoint.
  std::vector<Origin> origins;
  Description training_data;

 private:
  void add_model(const Checkpoint& checkpoint, const Path& file, World& world);

  bool names_model_file_ = false;  // The user's model.file then takes the place of a checkpoint's graph.
};

}  // namespace lockstep
