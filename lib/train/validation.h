#pragma once

#include "lib/comm/world.h"
#include "lib/report/log.h"
#include "lib/train/run_settings.h"
#include "lib/train/validation_progress.h"

namespace lockstep {

/// Scores each sample of `split` once, and returns "samples", "loss" and the family's metrics on every rank. Batches
/// are cut by global index, so the result does not depend on the rank count. With `interim`, the family
/// may use a cheaper estimate. The model's buffers stay unchanged. Collective.
Json validate(FamilyModel& model, const Reader& split, const RunSettings& settings, World& world, Log& log,
              bool interim = false);

/// Like validate(), but the result keeps its kScoreDetails, and each rank calls `gives_up` before each batch. If that
/// returns true on any rank, all ranks return nothing.
std::optional<Json> validate_unless(const std::function<bool()>& gives_up, FamilyModel& model, const Reader& split,
                                    const RunSettings& settings, World& world, Log& log, bool interim);

/// How a validation can be interrupted and continued.
struct ValidationControl {
  bool interim = false;
  /// If set, each rank asks it before each batch, and from time to time within a long sample.
  std::function<bool()> gives_up;
  /// What earlier attempts have scored. It must be the same on all ranks.
  ValidationProgress earlier;
  /// If set, all ranks call it with everything that is scored so far: when the validation is interrupted, and after
  /// each `keep_every_seconds`. Only rank 0 has the batches' rows.
  std::function<void(const ValidationProgress&)> keep;
  double keep_every_seconds = INFINITY;
};

/// Scores the batches that `control.earlier` lacks. If any rank gives up, all ranks return nothing. Otherwise the
/// totals are empty except on rank 0. Collective.
std::optional<MetricTotals> score_split(FamilyModel& model, const Reader& split, const RunSettings& settings,
                                        World& world, Log& log, const ValidationControl& control);

/// Returns "samples" and the family's metrics with their kScoreDetails, in which the worst samples get their names.
/// Rank 0 computes them from its totals, for all ranks. Collective.
Json summarise_split(const FamilyModel& model, const MetricTotals& totals, const Reader& split, Communicator& comm);
Json summarise_samples(const FamilyModel& model, const MetricTotals& totals, int64_t samples,
                       const std::function<std::string(int64_t index)>& name_of, Communicator& comm);

/// Loads the first batch of a validation, and throws the InputError that the transforms would. An exported model may
/// take only certain sizes, so it also scores one sample, unless the family's samples are large. Not collective.
void try_validation(FamilyModel& model, const Reader& data, const RunSettings& settings, World& world);

}  // namespace lockstep
