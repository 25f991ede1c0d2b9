#include "app/trained_model.h"

#include <fmt/ranges.h>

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
    if (const auto split = open_validation_split(job, comm)) return split->description().to_json();
    return open_split(job, job.data.train_split, comm)->description().to_json();
  }
  Description made_up = job.family->generate("val")->description();
  if (made_up.attributes.contains("class_names")) made_up.attributes["class_names"] = Json::array();
  return made_up.to_json();
}

}  // namespace

TrainedModel::TrainedModel(const Arguments& arguments, const std::vector<std::string>& assignments,
                           const Context& context)
    : path(arguments.require("ckpt")) {
  World& world = context.world;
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
  job = std::make_unique<RunSettings>(overlay(stored, given.job), context.families);
  if (is_bare) {
    if (const auto split = arguments.get("split")) job->data.val_split = *split;
    checkpoint.state.data = describe_data(*job, context);
  }
  const Description trained_on = Description::from_json(checkpoint.state.data);
  if (trained_on.family != job->family_name) {
    bad_input("{} holds a {} model, but the family is {}", path.string(), trained_on.family, job->family_name);
  }

  names_model_file_ = given.job.contains("model.file");
  resolve_precision(*job, world);
  if (!job->reason_for_precision.empty()) describe_precision(*job, world.devices.device(), context.log);
  add_model(checkpoint, path, world);
  if (is_bare) compare_classes(*job, checkpoint.state.data, path, context.log);
  const auto all = arguments.lists.find("ckpt");
  for (size_t i = 1; all != arguments.lists.end() && i < all->second.size(); ++i) {
    Checkpoint further = read_model(all->second[i], world.comm);
    if (further.settings.empty()) further.state.data = checkpoint.state.data;
    if (further.state.data != checkpoint.state.data)
      bad_input("{} and {} were trained on data of different kinds, and cannot be averaged", path.string(),
                all->second[i]);
    add_model(further, all->second[i], world);
  }
  log_notices(context.log);
}

void TrainedModel::add_model(const Checkpoint& checkpoint, const Path& file, World& world) {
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
