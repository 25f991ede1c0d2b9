#include "lib/train/run_settings.h"

#include <ATen/Context.h>

#include <algorithm>

#include "lib/core/process.h"
#include "lib/core/text.h"
#include "lib/device/cpu.h"
#include "lib/ops/tuning.h"

namespace lockstep {

RunSettings::RunSettings(const Config& config, Families families)
    : family_name(families.front().name), families_(families) {
  std::vector<std::string> names;
  for (const FamilyEntry& entry : families) names.push_back(entry.name);
  const Setting& which = schema_.add("family", family_name, "The kind of model and data").one_of(names);
  if (config.contains("family")) which.assign(config.at("family"));
  family = entry().make_setup();

  schema_.add("seed", seed, "Decides the first weights, the sample order and the augmentation");
  data.declare(schema_);
  family->declare(schema_);
  train.declare(schema_);
  optimizer.declare(schema_);
  schedule.declare(schema_);
  validate.declare(schema_);
  checkpoint.declare(schema_);
  schema_.apply(config);
  train.check();
  optimizer.check();
  schedule.check();
}

std::unique_ptr<RunSettings> RunSettings::parse_stored(const std::string& yaml, const std::string& origin) const {
  return std::make_unique<RunSettings>(parse_config(yaml, origin), families_);
}

std::vector<RunSettings::Change> RunSettings::changes_from(const RunSettings& earlier) const {
  constexpr std::array kChangeTheBits{"train.threads", "train.tuned_kernels", "train.tf32"};
  std::vector<Change> changes;
  for (size_t i = 0; i < schema_.settings().size(); ++i) {
    const Setting& now = schema_.settings()[i];
    const Json before = earlier.schema_.settings()[i].value();
    const bool breaks_promise =
        train.reproducible && earlier.train.reproducible && std::ranges::count(kChangeTheBits, now.key()) != 0;
    if ((now.is_fixed_for_run() || breaks_promise) && now.value() != before) {
      changes.push_back({fmt::format("{} is {}, but was {}{}", now.key(), to_text(now.value()), to_text(before),
                                     breaks_promise ? ", which train.reproducible must keep" : ""),
                         breaks_promise || now.can_be_allowed_to_change()});
    }
    if (family_name != earlier.family_name) break;  // That is the first setting, and the rest do not correspond.
  }
  return changes;
}

std::vector<std::string> RunSettings::differences_from(const RunSettings& earlier) const {
  std::vector<std::string> differences;
  std::ranges::transform(changes_from(earlier), std::back_inserter(differences), &Change::text);
  return differences;
}

void RunSettings::require_same_on_all_ranks(Communicator& comm) const {
  Json values = schema_.values();
  values.erase("data.workers");
  if (!train.reproducible) values.erase("train.threads");
  // Hosts may keep the data in different places.
  values["data.path"] = data.path == DataSettings::kSynthetic || data.path.empty() ? data.path : "a folder";
  values["data.stage_to"] = data.stage_to.empty() ? "" : "a folder";
  require_agreement(comm, values, "give all ranks one command line");
}

int RunSettings::compute_threads(const World& world) const {
  if (world.devices.device().is_gpu() || train.reproducible) return static_cast<int>(train.threads.value_or(1));
  const auto from_environment = parse_integer(environment_variable("OMP_NUM_THREADS").value_or(""));
  return static_cast<int>(train.threads.value_or(from_environment.value_or(0) > 0 ? *from_environment : world.cores()));
}

int RunSettings::loader_threads(const World& world) const {
  constexpr int kEnoughForAnyGpu = 32;  // Each holds a batch.
  if (data.workers) return static_cast<int>(*data.workers);
  if (world.devices.device().is_gpu()) return std::clamp(world.cores() - 1, 1, kEnoughForAnyGpu);
  return static_cast<int>(divide_up(world.cores(), 8));
}

std::unique_ptr<FamilyModel> RunSettings::make_loop(const Description& training_data, World& world) const {
  world.devices.open(train.where, world.topology, world.alarm);
  const Device& device = world.devices.device();
  if (device.is_gpu()) {
    if (train.precision == "bf16" && !device.card().has_bf16) {
      bad_input("train.precision is bf16, which a {} lacks; fp16 is as fast", device.card().name);
    }
    at::globalContext().setBenchmarkCuDNN(train.autotune && !train.reproducible);
    at::globalContext().setAllowTF32CuDNN(train.tf32);
    at::globalContext().setAllowTF32CuBLAS(train.tf32);
  }
  // An operation that has only a kernel with atomics is then refused, by its name.
  at::globalContext().setDeterministicAlgorithms(train.reproducible, /*warn_only=*/false);
  at::globalContext().setDeterministicCuDNN(train.reproducible);
  at::globalContext().setDeterministicFillUninitializedMemory(false);
  prepare_cpu(compute_threads(world));
  ops::enable_tuned_kernels(train.tuned_kernels);

  // Made on the CPU, so that a seed gives the same weights on every device.
  at::manual_seed(seed);
  const Precision precision = Precision::named(train.precision, device.id().type());
  std::unique_ptr<FamilyModel> loop = family->make_loop(training_data, precision);
  prepare_model(loop->model(), device.id(), precision.stored);
  return loop;
}

}  // namespace lockstep
