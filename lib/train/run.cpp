#include "lib/train/run.h"

#include "lib/core/pulse.h"
#include "lib/core/signals.h"
#include "lib/train/startup.h"
#include "lib/train/training_loop.h"

namespace lockstep {

ExitStatus train(RunSettings& settings, const Path& folder, World& world, Log& log, const RunOptions& options) {
  pulse::enter({"starting"}, pulse::Pace::slow);
  require_agreement(world.comm, {{"--allow-change", options.allow_change}}, "give all ranks one command line");
  const RunPaths paths{folder};
  const auto files = world.comm.is_root() ? std::make_unique<RunFolder>(paths) : nullptr;
  if (files) files->release_on(world.alarm);

  // Packing can take hours and resumes after a kill, so a signal ends it at once instead of waiting for a step.
  if (options.pauses_on_signals && !settings.data.source.kind.empty()) release_stop_signals();
  EarlierRun earlier;
  const auto read_earlier_run = [&] {
    if (options.pauses_on_signals) catch_stop_signals();
    earlier = EarlierRun::read(paths, files.get(), settings, world.comm);
    earlier.pass_on(settings);
    earlier.keep_alternatives(options.alternatives, settings);
  };
  const PreparedRun run = prepare_run(settings, {.validates = true, .after_packing = read_earlier_run}, world, log);

  TrainingLoop loop(run.settings, *run.model, *run.train_data, run.val_data.get(), paths, files.get(), world, log);
  loop.resume_or_start(std::move(earlier), options.allow_change);
  // MPI, CUDA and NCCL have started meanwhile, and may have replaced the signal handlers.
  if (options.pauses_on_signals) catch_stop_signals();
  return loop.run();
}

}  // namespace lockstep
