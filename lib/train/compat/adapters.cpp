// The members of release 089d0d6's Job, Trainer and Attempt, in terms of the functions that replaced them.

#include "lib/train/compat/attempt.h"
#include "lib/train/startup.h"
#include "lib/train/step/batch_sizes.h"
#include "lib/train/threads.h"

namespace lockstep {
namespace {

const RunSettings& with_batch_sizes(RunSettings& job, int ranks) {
  resolve_batch_sizes(job, ranks);
  return job;
}

const RunSettings& resolved(RunSettings& job, const FamilyModel& model, int ranks) {
  resolve_best_metric(job, model);
  return with_batch_sizes(job, ranks);
}

}  // namespace

const RunSettings& JobAdapter::settings() const { return static_cast<const RunSettings&>(*this); }

std::vector<SettingChange> JobAdapter::changes_from(const RunSettings& earlier) const {
  return find_changed_settings(settings(), earlier);
}

std::vector<std::string> JobAdapter::differences_from(const RunSettings& earlier) const {
  std::vector<std::string> differences;
  std::ranges::transform(changes_from(earlier), std::back_inserter(differences), &SettingChange::text);
  return differences;
}

void JobAdapter::require_same_on_all_ranks(Communicator& comm) const { require_same_settings(settings(), comm); }
int JobAdapter::compute_threads(const World& world) const { return lockstep::compute_threads(settings(), world); }
int JobAdapter::loader_threads(const World& world) const { return lockstep::loader_threads(settings(), world); }

std::unique_ptr<FamilyModel> JobAdapter::make_loop(const Description& training_data, World& world) const {
  return build_model(settings(), *settings().family, training_data, world);
}

BatchPlan make_batch_plan(RunSettings& job, const Reader& data, int ranks) {
  return plan_batches(with_batch_sizes(job, ranks), data, ranks);
}

Trainer::Trainer(RunSettings& job, FamilyModel& loop, const Reader& data, World& world, Communicator& comm, Log& log)
    : StepRunner(with_batch_sizes(job, world.comm.size()), loop, data, world, comm, log) {}

Attempt::Attempt(RunSettings& job, const Reader& data, const Reader* val, RunPaths paths, RunFolder* folder,
                 World& world, Log& log)
    : model_(job.make_loop(data.description(), world)),
      loop_(resolved(job, *model_, world.comm.size()), *model_, data, val, std::move(paths), folder, world, log) {}

}  // namespace lockstep
