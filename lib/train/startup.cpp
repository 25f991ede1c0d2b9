#include "lib/train/startup.h"

#include <ATen/Context.h>

#include "lib/device/cpu.h"
#include "lib/family/model_state.h"
#include "lib/ops/tuning.h"
#include "lib/train/precision_choice.h"
#include "lib/train/sample_classes.h"
#include "lib/train/shared_files.h"
#include "lib/train/step/batch_sizes.h"
#include "lib/train/threads.h"

namespace lockstep {
namespace {

void open_device(const RunSettings& settings, World& world) {
  const TrainSettings& train = settings.train;
  world.devices.open(train.where, world.topology, world.alarm);
  if (const Device& device = world.devices.device(); device.is_gpu()) {
    if (train.precision == "bf16" && !device.card().has_bf16)
      bad_input("train.precision is bf16, which a {} lacks; fp16 is as fast", device.card().name);
    at::globalContext().setBenchmarkCuDNN(train.autotune && !train.reproducible);
    at::globalContext().setAllowTF32CuDNN(train.tf32);
    at::globalContext().setAllowTF32CuBLAS(train.tf32);
  }
  // LibTorch then refuses, by name, an operation whose only kernel adds in an arbitrary order.
  at::globalContext().setDeterministicAlgorithms(train.reproducible, /*warn_only=*/false);
  at::globalContext().setDeterministicCuDNN(train.reproducible);
  at::globalContext().setDeterministicFillUninitializedMemory(false);
  prepare_cpu(compute_threads(settings, world));
  ops::enable_tuned_kernels(train.tuned_kernels);
}

}  // namespace

PreparedRun prepare_run(RunSettings& settings, const StartupOptions& options, World& world, Log& log) {
  const Wanted wanted = options.validates ? Wanted::both : Wanted::training;
  if (options.ranks_work_alone) {
    pack_sources(settings, wanted, world, log);
  } else {
    prepare_sources(settings, wanted, world, log);
  }
  if (options.after_packing) options.after_packing();
  // Ranks that work alone only load data, and cannot ask each other.
  if (options.ranks_work_alone && settings.train.precision == "auto") settings.train.precision = "fp32";
  resolve_precision(settings, world);
  stage_data(settings, wanted, world, log);

  PreparedRun run{settings, open_split(settings, settings.data.train_split, world.comm)};
  const DataSettings& data = settings.data;
  if ((data.held_out.share > 0 || data.held_out.folds) && !data.val_split.empty() && data.val_split != "val")
    log.warn("the held-out samples are neither trained nor validated on, because data.val_split is {}", data.val_split);
  if (options.validates) run.val_data = open_validation_split(settings, world.comm);
  settings.family->weigh_classes([&] {
    std::vector<double> counts;
    for (const std::vector<int64_t>& samples : list_samples_by_class(*run.train_data, "loss.class_balance", world.comm))
      counts.push_back(static_cast<double>(samples.size()));
    return counts;
  });
  const auto read_once = share_files(settings, "model.file", world.comm);
  run.model = build_model(settings, *settings.family, run.train_data->description(), world);
  resolve_batch_sizes(settings, options.simulated_ranks.value_or(world.comm.size()));
  if (options.validates) resolve_best_metric(settings, *run.model);
  return run;
}

void require_same_settings(const RunSettings& settings, Communicator& comm) {
  const DataSettings& data = settings.data;
  Json values = settings.schema().values();
  values.erase("data.workers");
  if (!settings.train.reproducible) values.erase("train.threads");
  // Hosts may keep the data in different places.
  values["data.path"] = data.path == DataSettings::kSynthetic || data.path.empty() ? data.path : "a folder";
  values["data.stage_to"] = data.stage_to.empty() ? "" : "a folder";
  require_agreement(comm, values, "give all ranks one command line");
}

void prepare_sources(RunSettings& settings, Wanted wanted, World& world, Log& log) {
  require_same_settings(settings, world.comm);
  // Packing comes before the watchdog starts, because it may wait for hours for another job that packs the same files.
  pack_sources(settings, wanted, world, log);
  world.watch(settings.train.deadlines());
}

std::unique_ptr<FamilyModel> build_model(const RunSettings& settings, FamilySetup& family,
                                         const Description& training_data, World& world) {
  open_device(settings, world);
  const at::Device device = world.devices.device().id();
  const std::string& named = settings.train.precision;
  const Precision precision =
      Precision::named(named == "auto" ? choose_precision(settings, world).precision : named, device.type());
  // The model is initialised on the CPU, so that a seed gives the same weights on every device.
  at::manual_seed(settings.seed);
  std::unique_ptr<FamilyModel> model = family.make_model(training_data, precision);
  prepare_model(model->module(), device, precision.stored);
  return model;
}

void resolve_batch_sizes(RunSettings& settings, int ranks) {
  const BatchSizes sizes = choose_batch_sizes(settings.train, ranks);
  settings.train.global_batch = sizes.global_batch;
  settings.train.micro_batch = sizes.micro_batch;
}

void resolve_best_metric(RunSettings& settings, const FamilyModel& model) {
  if (settings.validate.best_by.empty()) settings.validate.best_by = model.score_layout().rankings.at(0).score;
}

}  // namespace lockstep
