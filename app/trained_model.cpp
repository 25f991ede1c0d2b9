#include "app/trained_model.h"

namespace lockstep {

TrainedModel::TrainedModel(const Arguments& arguments, const std::vector<std::string>& assignments,
                           const Context& context)
    : path(arguments.require("ckpt")) {
  World& world = context.world;
  const Configuration given(arguments, assignments, world.comm, context.families);
  const Checkpoint checkpoint = Checkpoint::read(path, world.comm);
  step = checkpoint.state.step;

  Config stored = parse_config(checkpoint.settings, path);
  // These suited the machine that trained.
  for (const char* key : {"train.threads", "train.device", "train.transport", "data.workers", "data.stage_to"})
    stored.erase(key);
  stored.erase("train.reproducible");
  if (given.job.contains("data.source.val")) stored.erase("data.path");
  job = std::make_unique<Job>(overlay(stored, given.job), context.families);
  const Description trained_on = Description::from_json(checkpoint.state.data);
  if (trained_on.family != job->family_name) {
    bad_input("{} holds a {} model, but the family is {}", path.string(), trained_on.family, job->family_name);
  }

  add_model(checkpoint, path, world);
  const auto all = arguments.lists.find("ckpt");
  for (size_t i = 1; all != arguments.lists.end() && i < all->second.size(); ++i) {
    const Checkpoint further = Checkpoint::read(all->second[i], world.comm);
    if (further.state.data != checkpoint.state.data)
      bad_input("{} and {} were trained on data of different kinds, and cannot be averaged", path.string(),
                all->second[i]);
    add_model(further, all->second[i], world);
  }
}

void TrainedModel::add_model(const Checkpoint& checkpoint, const Path& file, World& world) {
  torch::nn::Module& model =
      loops.emplace_back(job->make_loop(Description::from_json(checkpoint.state.data), world))->model();
  const NamedTensors weights = model_state(model);
  copy_by_key(checkpoint.model, weights, file);
  for (const auto& [key, tensor] : checkpoint.model) {
    if (!weights.contains(key)) {
      bad_input("{} belongs to another model: {} has no '{}'", file.string(), job->family->model_name(), key);
    }
  }
  model.eval();
}

}  // namespace lockstep
