#include "app/trained_model.h"
#include "lib/core/text.h"
#include "lib/report/metrics_log.h"
#include "lib/train/startup.h"
#include "lib/train/validation.h"

namespace lockstep {
namespace {

ExitStatus run_eval(const Arguments& arguments, const Context& context) {
  World& world = context.world;
  const auto json = world.comm.is_root() ? arguments.get("json") : std::nullopt;
  if (json) check_json_output(*json);
  const TrainedModel trained(arguments, arguments.words, context);
  prepare_sources(*trained.job, Wanted::validation, world, context.log);
  const RunSettings& settings = *trained.job;
  const std::string name =
      arguments.get("split").value_or(settings.data.val_split.empty() ? "val" : settings.data.val_split);
  const auto split = open_split(settings, name, world.comm);
  trained.loops[0]->check(*split);

  const Json scores = validate(*trained.loops[0], *split, settings, world, context.log);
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
          "Compute a checkpoint's validation metrics, with its stored settings unless others are given",
          "--ckpt FILE [-f CONFIG] [--split NAME] [--json FILE] [KEY=VALUE ...]",
          "Example: trainer eval --ckpt runs/fashion/checkpoints/best.safetensors --json scores.json",
          {{"ckpt", "FILE", "A checkpoint, or a file of weights from safetensors or torch.save"},
           config_flag(),
           {"split", "NAME", "The split of data.path to score (default: the run's validation split)"},
           {"json", "FILE", "Also write the metrics to this JSON file"}},
          run_eval};
}

}  // namespace lockstep
