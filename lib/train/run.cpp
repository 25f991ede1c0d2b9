#include "lib/train/run.h"

#include "lib/core/pulse.h"
#include "lib/core/signals.h"
#include "lib/train/splits.h"
#include "lib/train/training_loop.h"

namespace lockstep {

ExitStatus train(RunSettings& job, const Path& folder, World& world, Log& log, const RunOptions& options) {
  pulse::enter({"starting"}, pulse::Pace::slow);
  job.require_same_on_all_ranks(world.comm);
  require_agreement(world.comm, {{"--allow-change", options.allow_change}}, "give all ranks one command line");
  const RunPaths paths{folder};
  const auto files = world.comm.is_root() ? std::make_unique<RunFolder>(paths) : nullptr;
  if (files) files->release_on(world.alarm);
  // Before the watch begins: it may wait for hours for another job that packs the same files.
  if (options.pauses_on_signals && !job.data.source.kind.empty())
    release_stop_signals();  // Packing goes on after a kill.
  pack_sources(job, Wanted::both, world, log);
  if (options.pauses_on_signals) catch_stop_signals();

  world.watch(job.train.deadlines());
  EarlierRun earlier = EarlierRun::read(paths, files.get(), job, world.comm);
  earlier.pass_on(job);
  stage_data(job, Wanted::both, world, log);
  const auto data = open_split(job, job.data.train_split, world.comm);
  const auto val = open_validation_split(job, world.comm);
  TrainingLoop attempt(job, *data, val.get(), paths, files.get(), world, log);
  attempt.continue_from(std::move(earlier), options.allow_change);
  if (options.pauses_on_signals) catch_stop_signals();  // Again, since MPI, CUDA and NCCL have started meanwhile.
  return attempt.run();
}

}  // namespace lockstep
