#pragma once

// Cross-validation within one split. Such a split has the attribute "folds", and in each sample two int64 fields with a
// bit for each fold: those that train on it, and those that validate on it.

#include "data_hdf5/reader.h"

namespace lockstep {

constexpr const char* kTrainFolds = "train_folds";
constexpr const char* kValFolds = "val_folds";
constexpr int64_t kMostFolds = 63;

/// The samples that have the bit `fold` in `field`. An InputError if there is no such fold, or no such sample.
std::unique_ptr<Reader> select_fold(std::unique_ptr<Reader> whole, const char* field, int64_t fold);

}  // namespace lockstep
