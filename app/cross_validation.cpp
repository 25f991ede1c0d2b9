#include "app/cross_validation.h"

#include <set>

#include "data_hdf5/folds.h"
#include "data_hdf5/format.h"
#include "lib/train/held_out.h"
#include "lib/train/splits.h"

namespace lockstep {

CrossValidation::CrossValidation(const TrainedModel& trained, bool is_required, const Context& context)
    : trained_(trained) {
  Communicator& comm = context.world.comm;
  const DataSettings& data = trained.job->data;
  const bool has_folds =
      std::ranges::any_of(trained.origins, [](const auto& origin) { return origin.fold.has_value(); });
  if (!has_folds && is_required) bad_input("--held-out needs checkpoints that were trained with data.fold");
  if (!has_folds) return;
  std::error_code unreadable;
  if (on_any_rank(comm, !exists(Path(data.path) / data.train_split / kManifestName, unreadable),
                  {"finding the folds"})) {
    if (is_required)
      bad_input("--held-out reads the folds from the training data, but data.path={} has none; set data.path",
                data.path);
    return;
  }
  const auto split = open_split_of_fold(trained, data.train_split, std::nullopt, comm);
  if (data.held_out.folds) {
    for (int64_t index = 0; const int64_t fold : assign_folds(*split, data.held_out, comm))
      training_folds_[name_of_sample(*split, index++)] = ~(int64_t{1} << fold);
    return;
  }
  if (!split->description().attributes.contains("folds")) return;
  for (int64_t index = 0; index < split->size(); ++index)
    training_folds_[name_of_sample(*split, index)] = split->open(index)->read(kTrainFolds).integer();
}

bool CrossValidation::trained_on(size_t model, const std::string& case_name) const {
  // A file's path ends with the name under which it was packed.
  auto found = training_folds_.find(case_name);
  for (size_t slash = case_name.find('/'); found == training_folds_.end() && slash != std::string::npos;
       slash = case_name.find('/', slash + 1))
    found = training_folds_.find(case_name.substr(slash + 1));
  const std::optional<int64_t> fold = trained_.origins[model].fold;
  return found != training_folds_.end() && (!fold || (found->second >> *fold & 1) != 0);
}

std::vector<FamilyModel*> CrossValidation::models_for(const std::string& case_name) const {
  std::vector<FamilyModel*> models;
  for (size_t model = 0; model < trained_.loops.size(); ++model) {
    if (!trained_on(model, case_name)) models.push_back(trained_.loops[model].get());
  }
  return models.empty() ? trained_.all_models() : models;
}

bool CrossValidation::was_trained_on(const std::string& case_name, bool held_out) const {
  size_t count = 0;
  for (size_t model = 0; model < trained_.loops.size(); ++model) count += trained_on(model, case_name) ? 1 : 0;
  return held_out ? count == trained_.loops.size() : count > 0;
}

bool are_folds(const TrainedModel& trained) {
  std::set<int64_t> folds;
  for (const auto& origin : trained.origins) {
    if (origin.fold) folds.insert(*origin.fold);
  }
  return folds.size() > 1 && folds.size() == trained.origins.size();
}

std::unique_ptr<Reader> open_split_of_fold(const TrainedModel& trained, const std::string& split,
                                           std::optional<int64_t> fold, Communicator& comm) {
  std::swap(trained.job->data.fold, fold);
  std::unique_ptr<Reader> reader = open_split(*trained.job, split, comm);
  trained.job->data.fold = fold;
  return reader;
}

}  // namespace lockstep
