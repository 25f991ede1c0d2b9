#include <ATen/ATen.h>

#include "app/cross_validation.h"
#include "lib/core/text.h"
#include "lib/family/score_details.h"
#include "lib/predict/listing.h"
#include "lib/report/metrics_log.h"
#include "lib/report/score_text.h"
#include "lib/train/startup.h"
#include "lib/train/validation.h"

namespace lockstep {
namespace {

struct Evaluation {
  std::string what;
  Json scores;
};

void warn_of_training_samples(const TrainedModel& trained, const Reader& split, const std::string& split_name,
                              const Context& context) {
  const auto is_its_data = [&](const auto& origin) { return origin.train_hash == split.content_hash(); };
  int64_t count = std::ranges::any_of(trained.origins, is_its_data) ? split.size() : 0;
  if (count == 0) {
    const CrossValidation folds(trained, /*is_required=*/false, context);
    const bool has_folds = split.description().attributes.contains("folds") ||
                           (trained.job->data.held_out.folds && split_name == trained.job->data.train_split);
    for (const std::string& name : has_folds ? predict::list_case_names(split) : std::vector<std::string>())
      count += folds.was_trained_on(name, /*held_out=*/false) ? 1 : 0;
  }
  if (count == 0) return;
  context.log.warn("a checkpoint was trained on {} of the {} of {}, so these scores are too good", format_count(count),
                   format_count(split.size(), "sample"), split.name());
}

Evaluation score_together(const TrainedModel& trained, const std::string& name, const Context& context) {
  const auto split =
      open_split_of_fold(trained, name, are_folds(trained) ? std::nullopt : trained.job->data.fold, context.world.comm);
  FamilyModel& model = *trained.loops[0];
  model.check(*split);
  model.set_ensemble(trained.all_models());
  warn_of_training_samples(trained, *split, name, context);
  const MetricTotals totals = score_split(model, *split, *trained.job, context.world, context.log, {}).value();
  return {trained.loops.size() == 1
              ? fmt::format("{} (step {}) on {}", trained.path.string(), trained.step, split->name())
              : fmt::format("the ensemble of {} checkpoints on {}", trained.loops.size(), split->name()),
          summarise_split(model, totals, *split, context.world.comm)};
}

Evaluation score_each_fold(const TrainedModel& trained, const Context& context) {
  std::optional<MetricTotals> all;
  std::vector<std::string> names;
  for (size_t i = 0; i < trained.loops.size(); ++i) {
    const auto split = open_split_of_fold(trained, "val", trained.origins[i].fold, context.world.comm);
    trained.loops[i]->check(*split);
    const MetricTotals totals =
        score_split(*trained.loops[i], *split, *trained.job, context.world, context.log, {}).value();
    if (!context.world.comm.is_root()) continue;
    for (int64_t index = 0; index < split->size(); ++index) names.push_back(name_of_sample(*split, index));
    all = {all ? all->counts + totals.counts : totals.counts, all ? at::cat({all->rows, totals.rows}) : totals.rows,
           names};
  }
  return {fmt::format("{} folds, each on the cases that it held out", trained.loops.size()),
          summarise_samples(
              *trained.loops[0], all.value_or(MetricTotals()), std::ssize(names),
              [&](int64_t index) { return names.at(index); }, context.world.comm)};
}

ExitStatus run_eval(const Arguments& arguments, const Context& context) {
  World& world = context.world;
  const auto json = world.comm.is_root() ? arguments.get("json") : std::nullopt;
  if (json) check_json_output(*json);
  const TrainedModel trained(arguments, arguments.words, context);
  prepare_sources(*trained.job, Wanted::validation, world, context.log);
  const std::string& usual = trained.job->data.val_split;
  const std::string name = arguments.get("split").value_or(usual.empty() ? "val" : usual);
  auto [what, scores] =
      are_folds(trained) && name == "val" ? score_each_fold(trained, context) : score_together(trained, name, context);

  const Json class_names = trained.training_data.readable_class_names();
  context.log.info("{}, {}: {}", what, format_count(scores["samples"], "sample"), format_scores(scores));
  for (const std::string& detail : format_details(scores, {{"class_names", class_names}}))
    context.log.info("  {}", detail);
  scores = with_details_on_top(scores);
  if (!scores.contains("class_names")) scores["class_names"] = class_names;
  for (const std::string& line : format_class_table(scores)) context.log.info("  {}", line);
  if (json) write_json(*json, scores);
  return ExitStatus::finished;
}

}  // namespace

Command eval_command() {
  return {"eval",
          "Compute a checkpoint's validation metrics, with its stored settings unless others are given",
          "--ckpt RUN [-f CONFIG] [--split NAME] [--json FILE] [KEY=VALUE ...]",
          "Several checkpoints are averaged, except that folds are each scored on the cases that they held out.\n"
          "Example: trainer eval --ckpt runs/fashion --json scores.json",
          {{"ckpt", "RUN", "A run, a folder of folds, a checkpoint or a file of weights; repeat it to average several",
            0, /*repeats=*/true},
           config_flag(),
           {"split", "NAME", "The split of data.path to score (default: the run's validation split)"},
           {"json", "FILE", "Also write the metrics and their details to this JSON file"}},
          run_eval};
}

}  // namespace lockstep
