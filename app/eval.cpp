#include "app/trained_model.h"
#include "lib/core/text.h"
#include "lib/report/metrics_log.h"
#include "lib/train/splits.h"
#include "lib/train/validation.h"

namespace lockstep {
namespace {

ExitStatus run_eval(const Arguments& arguments, const Context& context) {
  World& world = context.world;
  const auto json = world.comm.is_root() ? arguments.get("json") : std::nullopt;
  if (json) check_json_output(*json);
  const TrainedModel trained(arguments, arguments.words, context);
  RunSettings& job = *trained.job;
  job.require_same_on_all_ranks(world.comm);
  pack_sources(job, Wanted::validation, world, context.log);
  world.watch(job.train.deadlines());
  const std::string name = arguments.get("split").value_or(job.data.val_split.empty() ? "val" : job.data.val_split);
  const auto split = open_split(job, name, world.comm);
  trained.loops[0]->check(*split);

  const Json scores = validate(*trained.loops[0], *split, job, world, context.log);
  context.log.info("{} (step {}) on {}, {}: {}", trained.path.string(), trained.step, split->name(),
                   format_count(split->size(), "sample"), format_scores(scores));
  for (const std::string& detail : format_details(scores, split->description().attributes))
    context.log.info("  {}", detail);
  if (json) write_json(*json, scores);
  return ExitStatus::finished;
}

}  // namespace

Command eval_command() {
  return {"eval",
          "Score a checkpoint, with the settings that it holds unless others are given",
          "--ckpt FILE [-f CONFIG] [--split NAME] [--json FILE] [KEY=VALUE ...]",
          "Example: trainer eval --ckpt runs/fashion/checkpoints/best.safetensors --json scores.json",
          {{"ckpt", "FILE", "A checkpoint, or weights from safetensors or torch.save"},
           config_flag(),
           {"split", "NAME", "The split of data.path to score (default: the run's validation split)"},
           {"json", "FILE", "Also write the scores there"}},
          run_eval};
}

}  // namespace lockstep
