#include "app/cross_validation.h"

#include <set>

#include "data_hdf5/folds.h"
#include "data_hdf5/format.h"
#include "lib/predict/listing.h"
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
    const std::vector<std::string> names = predict::list_case_names(*split);
    for (int64_t index = 0; const int64_t fold : assign_folds(*split, data.held_out, comm))
      training_folds_[names[index++]] = ~(int64_t{1} << fold);
    return;
  }
  if (!split->description().attributes.contains("folds")) return;
  for (int64_t index = 0; index < split->size(); ++index)
    training_folds_[name_of_sample(*split, index)] = split->open(index)->read(kTrainFolds).integer();
}

// A file's path ends with the name under which it was packed, with or without its extension.
std::optional<int64_t> CrossValidation::find(const std::string& case_name) const {
  for (size_t start = 0; !training_folds_.empty(); ++start) {
    const std::string ending = case_name.substr(start);
    for (const std::string& name : {ending, Path(ending).replace_extension().string()}) {
      if (training_folds_.contains(name)) return training_folds_.at(name);
    }
    start = case_name.find('/', start);
    if (start == std::string::npos) break;
  }
  return std::nullopt;
}

bool CrossValidation::trained_on(size_t model, const std::string& case_name) const {
  const std::optional<int64_t> folds = find(case_name);
  const std::optional<int64_t> fold = trained_.origins[model].fold;
  return folds && (!fold || (*folds >> *fold & 1) != 0);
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
