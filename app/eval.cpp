#include "app/configuration.h"
#include "lib/core/text.h"
#include "lib/report/metrics_log.h"
#include "lib/train/checkpoint.h"
#include "lib/train/splits.h"
#include "lib/train/validation.h"

namespace lockstep {
namespace {

ExitStatus run_eval(const Arguments& arguments, const Context& context) {
  World& world = context.world;
  const Path path = arguments.require("ckpt");
  const auto json = world.comm.is_root() ? arguments.get("json") : std::nullopt;
  if (json) check_json_output(*json);
  const Configuration given(arguments, arguments.words, world.comm);
  const Checkpoint checkpoint = Checkpoint::read(path, world.comm);

  Config stored = parse_config(checkpoint.settings, path);
  // These suited the machine that trained.
  for (const char* key : {"train.threads", "train.device", "train.transport", "data.workers"}) stored.erase(key);
  const Job job(overlay(stored, given.job), context.families);
  const Description trained_on = Description::from_json(checkpoint.state.data);
  if (trained_on.family != job.family_name) {
    bad_input("{} holds a {} model, but the family is {}", path.string(), trained_on.family, job.family_name);
  }

  const std::string name = arguments.get("split").value_or(job.data.val_split.empty() ? "val" : job.data.val_split);
  const auto split = open_split(job, name, world.comm);
  const auto loop = job.make_loop(trained_on, world);
  loop->check(*split);
  const NamedTensors weights = model_state(loop->model());
  copy_by_key(checkpoint.model, weights, path);
  for (const auto& [key, tensor] : checkpoint.model) {
    if (!weights.contains(key))
      bad_input("{} belongs to another model: {} has no '{}'", path.string(), job.family->model_name(), key);
  }

  const Json scores = validate(*loop, *split, job, world, context.log);
  context.log.info("{} (step {}) on {}, {}: {}", path.string(), checkpoint.state.step, split->name(),
                   format_count(split->size(), "sample"), format_scores(scores));
  if (json) write_json(*json, scores);
  return ExitStatus::finished;
}

}  // namespace

Command eval_command() {
  return {"eval",
          "Score a checkpoint, with the settings that it holds unless others are given",
          "--ckpt FILE [-f CONFIG] [--split NAME] [--json FILE] [KEY=VALUE ...]",
          "Example: trainer eval --ckpt runs/fashion/checkpoints/best.safetensors --json scores.json",
          {{"ckpt", "FILE", "The checkpoint"},
           config_flag(),
           {"split", "NAME", "The split of data.path to score (default: the run's validation split)"},
           {"json", "FILE", "Also write the scores there"}},
          run_eval};
}

}  // namespace lockstep
