#pragma once

// Cross-validation within one split. Such a split has the attribute "folds", and each sample has two int64 bit masks
// with one bit per fold: the folds that train on the sample, and the folds that validate on it.

#include "data_hdf5/reader.h"

namespace lockstep {

constexpr const char* kTrainFolds = "train_folds";
constexpr const char* kValFolds = "val_folds";
constexpr int64_t kMostFolds = 63;

/// Returns a reader of the samples whose mask `field` has bit `fold` set. Throws an InputError if the fold does not
/// exist or has no samples.
std::unique_ptr<Reader> select_fold(std::unique_ptr<Reader> whole, const char* field, int64_t fold);

}  // namespace lockstep
