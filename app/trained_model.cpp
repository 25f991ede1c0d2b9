#include "app/trained_model.h"

#include <fmt/ranges.h>

#include <sstream>

#include "app/compat/reference_checkpoints.h"
#include "app/run_folders.h"
#include "lib/core/notices.h"
#include "lib/core/text.h"
#include "lib/data/notice_log.h"
#include "lib/family/model_state.h"
#include "lib/nn/script.h"
#include "lib/train/precision_choice.h"
#include "lib/train/startup.h"
#include "lib/weights/key_prefixes.h"
#include "lib/weights/pretrained.h"
#include "lib/weights/safetensors.h"
#include "lib/weights/torch_file.h"

namespace lockstep {
namespace {

/// Reads a checkpoint, an exported file with its metadata, or bare weights, for which `settings` stays empty.
Checkpoint read_model(const Path& path, Communicator& comm) {
  std::string bytes = broadcast_bytes(comm, comm.is_root() ? read_file(path) : "", {"reading the weights"});
  Checkpoint model;
  if (!is_torch_file(bytes)) {
    std::map<std::string, std::string> metadata = parse_safetensors(bytes, path).metadata;
    if (metadata.contains(kCheckpointVersionKey)) return Checkpoint::parse(std::move(bytes), path);
    if (metadata.contains(kExportKey)) {
      const Json about = parse_json(metadata[kExportKey], path);
      model.settings = about.at("settings");
      model.state = {.step = about.at("step"), .data = about.at("data")};
      model.graph = stored_graph(metadata, path);
    }
  }
  model.model = parse_weights(std::move(bytes), path);
  return model;
}

/// Without a model to compare with, the prefix is what all keys but those of an average have in common.
NamedTensors without_common_prefix(NamedTensors weights) {
  std::erase_if(weights, [](const auto& named) { return names_an_average(named.first); });
  while (!weights.empty()) {
    const std::string& key = weights.begin()->first;
    const std::string prefix = key.substr(0, key.find('.') + 1);
    if (prefix.empty() || !weights.rbegin()->first.starts_with(prefix)) break;
    weights = under_prefix(weights, prefix);
  }
  return weights;
}

/// Weights without settings do not say which classes their outputs stand for, so the numbers at least must agree.
void compare_classes(const RunSettings& job, const Json& data, const Path& path, Log& log) {
  const Json& attributes = data.at("attributes");
  const Json of_model = job.schema().values().value("model.classes", Json());
  const Json of_data = attributes.value("classes", Json());
  if (job.data.path.empty() || !of_model.is_number() || !of_data.is_number() || of_data == 0 || of_model == of_data)
    return;
  log.warn(
      "{} has {} classes, but the data has {}, so the class numbers may mean different things; to number the data's "
      "classes as the model does, pack it with --classes FILE and the model's class names",
      path.string(), to_text(of_model), to_text(of_data));
}

Config guess_settings(const NamedTensors& weights, const Configuration& given, bool has_recipe,
                      const Context& context) {
  for (const FamilyEntry& family : context.families) {
    Config guessed = family.infer_settings ? family.infer_settings(weights, /*as_published=*/!has_recipe) : Config{};
    std::vector<std::string> shown;
    for (const auto& [key, value] : guessed) {
      if (!given.job.contains(key)) shown.push_back(key + "=" + value.items.at(0));
    }
    if (!shown.empty()) context.log.info("the weights come without settings; taking {}", fmt::join(shown, " "));
    if (!guessed.empty()) return guessed;
  }
  return {};
}

/// Describes the data that the settings name, for weights that do not record what they were trained on.
Json describe_data(RunSettings& job, const Context& context) {
  Communicator& comm = context.world.comm;
  pack_sources(job, Wanted::validation, context.world, context.log);
  if (!job.data.path.empty()) {
    if (const auto split = open_validation_split(job, comm)) return split->description().to_json_with_legend();
    return open_split(job, job.data.train_split, comm)->description().to_json_with_legend();
  }
  Description made_up = job.family->generate("val")->description();
  if (made_up.attributes.contains("class_names")) made_up.attributes["class_names"] = Json::array();
  return made_up.to_json();
}

/// Collective. Only rank 0 looks, so that a run that is still saving cannot give the ranks different answers.
std::vector<Path> list_checkpoints(const Arguments& arguments, const Context& context) {
  const std::string& first = arguments.require("ckpt");
  std::string names;
  for (const std::string& given : arguments.lists.contains("ckpt") ? arguments.lists.at("ckpt") : std::vector{first}) {
    if (!context.world.comm.is_root()) break;
    for (const Path& file : find_checkpoints(given, context.log)) names += file.string() + '\0';
  }
  std::istringstream list(broadcast_bytes(context.world.comm, names, {"finding the checkpoints"}));
  std::vector<Path> files;
  for (std::string name; std::getline(list, name, '\0');) files.emplace_back(name);
  return files;
}

bool can_be_averaged(const Description& first, const Description& second) {
  return first.to_json() == second.to_json();
}

std::optional<int64_t> fold_of(const Checkpoint& checkpoint, const Path& file) {
  if (checkpoint.settings.empty()) return std::nullopt;
  const std::vector<std::string> fold = parse_config(checkpoint.settings, file)["data.fold"].items;
  return fold.empty() ? std::nullopt : parse_integer(fold[0]);
}

/// An ensemble has one input pipeline, so a model that was trained with another would silently get the wrong input.
void require_same_input(const Checkpoint& further, const Path& file, const Checkpoint& first, const Path& first_file,
                        const Config& given) {
  if (further.settings.empty() || first.settings.empty()) return;
  Config own = parse_config(further.settings, file);
  Config used = parse_config(first.settings, first_file);
  for (const char* key :
       {"data.mean", "data.std", "data.bands", "data.regions", "data.val.resize", "data.val.center_crop"}) {
    if (own[key].items != used[key].items)
      bad_input("{} and {} differ in {}, and cannot be averaged", first_file.string(), file.string(), key);
  }
  for (const auto& [key, value] : own) {
    if (key.starts_with("validate.") && used.contains(key) && !given.contains(key) && value.items != used[key].items)
      note_warning("differing " + key, file,
                   fmt::format("its {} differs from that of {}, which is used for all", key, first_file.string()));
  }
}

}  // namespace

std::vector<FamilyModel*> TrainedModel::all_models() const {
  std::vector<FamilyModel*> models(loops.size());
  std::ranges::transform(loops, models.begin(), [](const auto& model) { return model.get(); });
  return models;
}

TrainedModel::TrainedModel(const Arguments& arguments, const std::vector<std::string>& assignments,
                           const Context& context) {
  World& world = context.world;
  const std::vector<Path> files = list_checkpoints(arguments, context);
  path = files.front();
  const Configuration given(arguments, assignments, world.comm, context.families);
  Checkpoint checkpoint = read_model(path, world.comm);
  step = checkpoint.state.step;

  const bool is_bare = checkpoint.settings.empty();
  Config stored = is_bare
                      ? guess_settings(without_common_prefix(checkpoint.model), given, arguments.has("config"), context)
                      : parse_config(checkpoint.settings, path);
  if (stored.empty() && !arguments.has("config") && !given.job.contains("model.arch"))
    bad_input("{} holds weights without settings; name their recipe with -f", path.string());
  // These settings suited the machine that trained the model, and may not suit this one.
  for (const char* key :
       {"train.threads", "train.device", "train.transport", "train.reproducible", "data.workers", "data.stage_to"})
    stored.erase(key);
  if (given.job.contains("data.source.val")) stored.erase("data.path");
  Config settings = overlay(stored, given.job);
  for (const auto& [key, value] : given.translation ? given.translation->alternatives : Config()) {
    if (stored.contains(key) ? stored.at(key).items == value.items : !is_bare) settings[key] = value;
  }
  if (is_bare) settings = overlay(settings, settings_for_weights(path, settings, context));
  job = std::make_unique<RunSettings>(settings, context.families);
  if (is_bare) {
    if (const auto split = arguments.get("split")) job->data.val_split = *split;
    checkpoint.state.data = describe_data(*job, context);
  }
  training_data = Description::from_json(checkpoint.state.data);
  if (training_data.family != job->family_name) {
    bad_input("{} holds a {} model, but the family is {}", path.string(), training_data.family, job->family_name);
  }

  names_model_file_ = given.job.contains("model.file");
  resolve_precision(*job, world);
  if (!job->reason_for_precision.empty()) describe_precision(*job, world.devices.device(), context.log);
  add_model(checkpoint, path, world);
  if (is_bare) compare_classes(*job, checkpoint.state.data, path, context.log);
  for (const Path& file : std::span(files).subspan(1)) {
    Checkpoint further = read_model(file, world.comm);
    if (!further.settings.empty() && !can_be_averaged(Description::from_json(further.state.data), training_data))
      bad_input("{} and {} were trained on data of different kinds, and cannot be averaged", path.string(),
                file.string());
    require_same_input(further, file, checkpoint, path, given.job);
    further.state.data = checkpoint.state.data;
    add_model(further, file, world);
  }
  const int64_t folds = job->data.held_out.folds.value_or(training_data.attributes.value("folds", int64_t{0}));
  if (files.size() > 1 && std::ssize(files) < folds && origins.front().fold)
    context.log.warn("the data has {} folds, but there are checkpoints of only {}", folds, files.size());
  log_notices(context.log);
}

void TrainedModel::add_model(const Checkpoint& checkpoint, const Path& file, World& world) {
  origins.push_back({file, checkpoint.state.train_hash, fold_of(checkpoint, file)});
  job->schema().fill_attachment(nn::kGraphAttachment, names_model_file_ ? "" : checkpoint.graph);
  torch::nn::Module& model =
      loops.emplace_back(build_model(*job, *job->family, Description::from_json(checkpoint.state.data), world))
          ->module();
  NamedTensors weights = model_state(model);
  const NamedTensors given = with_keys_of(weights, checkpoint.model, file);
  // Files from old PyTorch versions lack the norms' counters, and trainer export leaves out private tensors.
  const NamedTensors required = without_private_tensors(weights);
  std::erase_if(weights, [&](const auto& named) {
    const bool is_optional = named.first.ends_with(".num_batches_tracked") || !required.contains(named.first);
    return is_optional && !given.contains(named.first);
  });
  copy_by_key(given, weights, file);
  for (const auto& [key, tensor] : given) {
    if (!weights.contains(key) && !names_an_average(key))
      bad_input("{} belongs to another model: {} has no '{}'{}", file.string(), job->family->model_name(), key,
                show_unmatched_keys(given, weights));
  }
  model.eval();
}

}  // namespace lockstep
