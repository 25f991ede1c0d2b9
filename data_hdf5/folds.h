#pragma once

// Cross-validation within one split. Such a split has the attribute "folds", and each sample has two int64 bit masks
// with one bit per fold: the folds that train on the sample, and the folds that validate on it.

#include <span>

#include "data_hdf5/reader.h"

namespace lockstep {

constexpr const char* kTrainFolds = "train_folds";
constexpr const char* kValFolds = "val_folds";
constexpr int64_t kMostFolds = 63;

/// Returns a reader of the samples whose mask `field` has bit `fold` set. Throws an InputError if the fold does not
/// exist or has no samples.
std::unique_ptr<Reader> select_fold(std::unique_ptr<Reader> whole, const char* field, int64_t fold);

/// Returns a reader of the samples at `indices`, whose name has `what` in brackets.
std::unique_ptr<Reader> select_samples(std::unique_ptr<Reader> whole, std::vector<int64_t> indices, std::string what);

/// Divides samples into parts of about the given `shares`, so that each part has that share of every class and no group
/// is divided. `classes` and `groups` have one entry for each sample. Returns the part of each sample.
std::vector<int64_t> divide_samples(std::span<const int64_t> classes, std::span<const int64_t> groups,
                                    std::span<const double> shares, int64_t seed);

}  // namespace lockstep
