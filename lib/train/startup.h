#pragma once

// The start-up sequence that training, the benchmarks and the self-test share. Start-up is the only stage that fills
// in settings; what it returns holds them as constant.

#include <functional>
#include <memory>
#include <optional>

#include "lib/comm/world.h"
#include "lib/report/log.h"
#include "lib/train/run_settings.h"
#include "lib/train/splits.h"

namespace lockstep {

struct StartupOptions {
  /// Whether to open the validation split too.
  bool validates = false;
  /// True if the ranks take no steps together. Their settings may then differ, and the watchdog does not start.
  bool ranks_work_alone = false;
  /// The rank count from which batch sizes that are unset follow, if it is not the real one.
  std::optional<int> simulated_ranks;
  /// Runs when the sources are packed and the watchdog has started, and may still fill in settings.
  std::function<void()> after_packing;
};

/// Everything that is needed to take steps.
struct PreparedRun {
  const RunSettings& settings;  ///< Fully resolved.
  std::unique_ptr<Reader> train_data;
  std::unique_ptr<Reader> val_data;  ///< Null if there is no validation split, or none was asked for.
  std::unique_ptr<FamilyModel> model;
};

/// Checks that the ranks agree, packs, stages and opens the data, builds the model, and fills in every setting that is
/// still open. Collective. `settings` must outlive the result.
PreparedRun prepare_run(RunSettings& settings, const StartupOptions& options, World& world, Log& log);

// The stages of prepare_run(), for commands that need only some of them.

/// Throws an InputError if the ranks' settings differ in more than their local paths and threads. Collective.
void require_same_settings(const RunSettings& settings, Communicator& comm);

/// Calls require_same_settings(), packs data.source if that is set, and starts the watchdog. Collective.
void prepare_sources(RunSettings& settings, Wanted wanted, World& world, Log& log);

/// Opens the GPU if there is one, configures LibTorch, and builds the model on the device from the seed. `family`
/// is *settings.family, and fills in its settings from the description of the data. Collective.
std::unique_ptr<FamilyModel> build_model(const RunSettings& settings, FamilySetup& family,
                                         const Description& training_data, World& world);

/// Fills in train.global_batch and train.micro_batch where they are unset.
void resolve_batch_sizes(RunSettings& settings, int ranks);

/// Fills in validate.best_by if it is unset.
void resolve_best_metric(RunSettings& settings, const FamilyModel& model);

}  // namespace lockstep
