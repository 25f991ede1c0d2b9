#pragma once

// Which of the checkpoints of --ckpt trained on which cases.

#include "app/trained_model.h"

namespace lockstep {

class CrossValidation {
 public:
  /// Reads the folds of the training split. If the checkpoints have no data.fold, it knows no cases. If that split
  /// cannot be read, it knows none either, or throws an InputError if it `is_required`. Collective.
  CrossValidation(const TrainedModel& trained, bool is_required, const Context& context);

  /// The models that did not train on the case. If there is none, or the case is not known, these are all models.
  std::vector<FamilyModel*> models_for(const std::string& case_name) const;
  /// Whether any of the models trained on the case; with `held_out`, any of models_for() it.
  bool was_trained_on(const std::string& case_name, bool held_out) const;
  bool knows(const std::string& case_name) const { return find(case_name).has_value(); }

 private:
  /// The bit mask of the folds that train on the case.
  std::optional<int64_t> find(const std::string& case_name) const;
  bool trained_on(size_t model, const std::string& case_name) const;

  const TrainedModel& trained_;
  std::map<std::string, int64_t> training_folds_;  // A bit mask for each case.
};

/// Whether there are several checkpoints, each of a different fold.
bool are_folds(const TrainedModel& trained);

/// Opens a split as the run of that fold would. Collective.
std::unique_ptr<Reader> open_split_of_fold(const TrainedModel& trained, const std::string& split,
                                           std::optional<int64_t> fold, Communicator& comm);

}  // namespace lockstep
