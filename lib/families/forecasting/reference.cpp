#include "lib/families/forecasting/reference.h"

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/families/forecasting/scene.h"

namespace lockstep::forecasting {

std::optional<Translation> translate_reference(const Config& file, int ranks) {
  if (!file.contains("experiment_name")) return std::nullopt;
  Translator from(file);
  from.set({{"family", kFamilyName},
            {"model.form", "devkit"},
            {"data.source.kind", "argoverse"},
            {"train.micro_batch", "0"},
            {"train.clip_norm", "35"},
            {"train.log_every", "10"},
            {"checkpoint.archive_every_epochs", "1"}});
  from.choose("experiment_name",
              {{"LaneGcn", {{"model.arch", "lanegcn"}}}, {"VectorNet", {{"model.arch", "vectornet"}}}});
  from.choose("optimizer",
              {{"adamW", {{"optimizer.name", "adamw"}, {"optimizer.weight_decay", "0.01"}}},
               {"adam", {{"optimizer.name", "adam"}}},
               {"SGD", {{"optimizer.name", "sgd"}, {"optimizer.weight_decay", "1e-4"}}}},
              "adamW");
  from.choose("scheduler",
              {{"OneCycleLR", {{"schedule.name", "one_cycle"}}},
               {"Cosine", {{"schedule.name", "cosine"}, {"schedule.min_lr", "1e-5"}}}},
              "Cosine");
  from.choose("loss_criteria", {{"True", {{"validate.best_by", "loss"}}}, {"False", {}}}, "True");
  Translation translation{.output_dir = "checkpoints"};
  if (!from.text("loss_criteria")) translation.alternatives = parse_overrides({"validate.best_by=min_fde"});
  for (const char* key : {"shuffle", "sampler"}) {
    if (from.choose(key, {{"True", {}}, {"False", {}}}, "True") == "True") continue;
    bad_input(
        "{}: {} is False, which is not supported: the training scenes are always shuffled and shared among the ranks; "
        "remove the key",
        file.at(key).origin, key);
  }
  for (const std::string key : {"train_list", "test_list"}) {
    if (!from.list(key).empty())
      translation.notes.push_back(key + " is not supported; as in the devkit, all scenes in the folder are used");
  }
  from.rename({{"train_data_dir", "data.source.train"},
               {"test_data_dir", "data.source.val"},
               {"lr", "optimizer.lr"},
               {"batch_size", "train.global_batch"},
               {"epoch", "train.epochs"},
               {"pred_points", "model.future_steps"},
               {"num_pred_points", "model.future_steps"},
               {"n_actor", "model.actor_width"},
               {"n_map", "model.map_width"},
               {"num_mods", "model.modes"},
               {"supervision_angular", "model.angular"},
               {"hidden_size", "model.width"}});
  if (const auto workers = from.whole("num_workers"))
    from.set({{"data.workers", std::to_string(divide_up(*workers, ranks))}});
  from.ignore("dataset_name");

  translation.run_within = Path(from.text("experiment_name").value()) / from.text("config_name").value_or("base");
  translation.config = from.finish();
  return translation;
}

}  // namespace lockstep::forecasting
