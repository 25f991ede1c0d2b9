#include "app/trained_model.h"

#include "lib/train/checkpoint.h"

namespace lockstep {

TrainedModel::TrainedModel(const Arguments& arguments, const std::vector<std::string>& assignments,
                           const Context& context)
    : path(arguments.require("ckpt")) {
  World& world = context.world;
  const Configuration given(arguments, assignments, world.comm);
  const Checkpoint checkpoint = Checkpoint::read(path, world.comm);
  step = checkpoint.state.step;

  Config stored = parse_config(checkpoint.settings, path);
  // These suited the machine that trained.
  for (const char* key : {"train.threads", "train.device", "train.transport", "data.workers"}) stored.erase(key);
  job = std::make_unique<Job>(overlay(stored, given.job), context.families);
  const Description trained_on = Description::from_json(checkpoint.state.data);
  if (trained_on.family != job->family_name) {
    bad_input("{} holds a {} model, but the family is {}", path.string(), trained_on.family, job->family_name);
  }

  loop = job->make_loop(trained_on, world);
  const NamedTensors weights = model_state(loop->model());
  copy_by_key(checkpoint.model, weights, path);
  for (const auto& [key, tensor] : checkpoint.model) {
    if (!weights.contains(key)) {
      bad_input("{} belongs to another model: {} has no '{}'", path.string(), job->family->model_name(), key);
    }
  }
  loop->model().eval();
}

}  // namespace lockstep
