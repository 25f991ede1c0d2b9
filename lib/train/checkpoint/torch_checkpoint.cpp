#include "lib/train/checkpoint/torch_checkpoint.h"

#include <cmath>

#include "lib/train/step/flat_parameters.h"
#include "lib/weights/key_prefixes.h"

namespace lockstep {

Checkpoint import_torch_checkpoint(const TorchCheckpoint& file, const ResumeTarget& target, const std::string& where) {
  if (!file.numbers.contains("epoch") || file.optimizer.empty())
    bad_input(
        "{} has no 'epoch' and 'optimizer' to resume from; to start from its weights, pass it as model.pretrained",
        where);
  const double epochs = file.numbers.at("epoch") - static_cast<double>(target.first_epoch);
  if (std::isnan(epochs) || epochs < 0 || epochs > 1e6)
    bad_input("{} is from epoch {}, but checkpoint.first_epoch is {}", where, file.numbers.at("epoch"),
              target.first_epoch);

  Checkpoint checkpoint{.state = target.state};
  checkpoint.state.step = static_cast<int64_t>(epochs) * target.steps_per_epoch;
  if (const auto best = file.numbers.find("best_acc1"); best != file.numbers.end() && target.best_by == "top1")
    checkpoint.state.best = {{"step", checkpoint.state.step}, {"score", "top1"}, {"value", best->second / 100}};

  const NamedTensors own = model_state(target.model);
  const auto parameters = target.model.named_parameters();
  size_t number = 0;
  for (const std::string& saved : file.keys) {
    const std::string key = without_wrappers(saved);
    if (!own.contains(key)) bad_input("{} belongs to another model: this one has no '{}'", where, key);
    checkpoint.model[key] = file.weights.at(saved);
    if (!parameters.contains(key) || ++number > file.optimizer.size()) continue;
    for (const auto& [kind, tensor] : file.optimizer[number - 1]) {
      const std::string name = kind == "step" ? "optimizer.step" : fmt::format("optimizer.{}.{}", key, kind);
      if (!target.optimizer.contains(name))
        bad_input("{} has the state '{}', which this run's optimiser lacks", where, kind);
      checkpoint.optimizer[name] = tensor;
    }
  }
  if (number != file.optimizer.size())
    bad_input("{}: its optimiser has {} parameters, but the model has {}", where, file.optimizer.size(), number);
  // Parameters that never had a gradient have no state, and old files no counters.
  checkpoint.optimizer.insert(target.optimizer.begin(), target.optimizer.end());
  for (const auto& [key, tensor] : own) {
    if (key.ends_with(".num_batches_tracked")) checkpoint.model.emplace(key, tensor);
  }
  return checkpoint;
}

}  // namespace lockstep
