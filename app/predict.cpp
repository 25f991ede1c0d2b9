#include "lib/predict/predict.h"

#include "app/cross_validation.h"
#include "data_hdf5/shard_reader.h"
#include "lib/core/text.h"
#include "lib/train/splits.h"

namespace lockstep {
namespace {

predict::Input open_input(const Path& path, const TrainedModel& trained) {
  const Path manifest = path / kManifestName;
  std::error_code unreadable;
  if (!exists(manifest, unreadable) || !exists(path / "shard-000000.h5")) {
    if (is_directory(path) && exists(path / "train" / "shard-000000.h5"))
      bad_input("{0} is a packed data set; name one of its splits, such as {0}/val", path.string());
    return {path};
  }
  auto split = std::make_shared<ShardReader>(path, Manifest::parse(read_file(manifest), manifest));
  if (split->description().family != trained.job->family_name) {
    bad_input("{} holds {} data, but the model is for {}", path.string(), split->description().family,
              trained.job->family_name);
  }
  return {path, split};
}

ExitStatus run_predict(const Arguments& arguments, const Context& context) {
  Communicator& comm = context.world.comm;
  const Path output = arguments.require("output-dir");
  const auto [paths, assignments] = separate_paths_and_settings(arguments.words);
  if (paths.empty() && !arguments.has("split"))
    bad_input("trainer predict needs files, folders or a packed split to predict; --help shows an example");

  const TrainedModel trained(arguments, assignments, context);
  const std::unique_ptr<Predictor> predictor = predict::predictor_for(trained.loops);
  FamilyModel& first = *trained.loops[0];
  predict::Request request{.settings = *trained.job,
                           .models = trained.all_models(),
                           .predictor = *predictor,
                           .output = output,
                           .force = arguments.has("force"),
                           .skip_bad = arguments.has("skip-bad")};
  for (const Path& path : paths) request.inputs.push_back(open_input(path, trained));

  const bool held_out = arguments.has("held-out");
  if (const auto name = arguments.get("split")) {
    pack_sources(*trained.job, Wanted::validation, context.world, context.log);
    const std::string& own_validation = trained.job->data.val_split;
    const std::string split = *name == "val" && !own_validation.empty() ? own_validation : *name;
    if (are_folds(trained) && split == "val")
      bad_input("each fold has its own split 'val'; use --split {} --held-out", trained.job->data.train_split);
    request.inputs.push_back(
        {split, open_split_of_fold(trained, split, are_folds(trained) ? std::nullopt : trained.job->data.fold, comm)});
  }

  for (const predict::Input& input : request.inputs) {
    if (input.split &&
        std::ranges::count(trained.origins, input.split->content_hash(), &TrainedModel::Origin::train_hash) > 0)
      context.log.warn("a checkpoint was trained on {}, so its scores will be too good", input.split->name());
  }
  const CrossValidation folds(trained, held_out, context);
  if (held_out) request.before_case = [&](const std::string& name) { first.set_ensemble(folds.models_for(name)); };
  request.review = [&](std::span<const predict::Item> items) {
    if (held_out) {
      const auto is_known = [&](const predict::Item& item) { return folds.knows(item.case_name); };
      context.log.info("--held-out: {} of the {} have the names of training cases, and all folds predict any others",
                       format_count(std::ranges::count_if(items, is_known)), format_count(std::ssize(items), "input"));
    }
    const auto was_trained_on = [&](const predict::Item& item) {
      return folds.was_trained_on(item.case_name, held_out);
    };
    if (const auto found = std::ranges::find_if(items, was_trained_on); found != items.end()) {
      context.log.warn("a checkpoint was trained on {} of these, such as {}, so their scores will be too good{}",
                       format_count(std::ranges::count_if(items, was_trained_on)), found->case_name,
                       held_out ? "" : "; --held-out predicts each case with the folds that did not train on it");
    }
  };
  return predict::run(request, context.world, context.log);
}

}  // namespace

Command predict_command() {
  return {
      "predict",
      "Run a trained model on files, folders or a packed split, or continue an interrupted prediction",
      "--ckpt RUN INPUT... -o OUTPUT [KEY=VALUE ...]",
      "OUTPUT is a folder with files for each input, or one of these tables:\n"
      "  classification  FILE.csv with classes and probabilities, or FILE.h5 with logits and embeddings\n"
      "  forecasting     FILE.h5 for Argoverse 1's challenge, or FILE.parquet for Argoverse 2's\n"
      "`trainer settings family=NAME` lists the settings under predict and validate.\n"
      "Example: mpirun -np 2 trainer predict --ckpt runs/small photos -o predictions.csv",
      {{"ckpt", "RUN", "A run, a folder of folds, a checkpoint or a file of weights; repeat it to average several", 0,
        /*repeats=*/true},
       {"output-dir", "OUTPUT", "The folder for the predictions, which are named after the inputs, or a table", 'o'},
       config_flag(),
       {"split", "NAME", "Predict this split of the run's data.path"},
       {"held-out", "", "Predict each case of a cross-validation with the folds that did not train on it"},
       {"skip-bad", "", "Leave out inputs that cannot be read, and list them"},
       {"force", "", "Replace results of another checkpoint, other settings or other inputs"}},
      run_predict};
}

}  // namespace lockstep
