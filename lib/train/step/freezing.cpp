#include "lib/train/step/freezing.h"

#include <algorithm>
#include <set>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/family/model_state.h"
#include "lib/train/step/model_buffers.h"
#include "lib/weights/key_patterns.h"

namespace lockstep {

void FreezeSettings::declare(Schema& schema) {
  schema.add("model.freeze", freeze,
             "Shell patterns over the keys of the state dict, as in [conv1, bn1, layer1.*]; the parameters that they "
             "match are not trained, and the batch norms whose running statistics they match stay in evaluation mode");
  schema.add("model.unfreeze", unfreeze,
             "Shell patterns for exceptions to model.freeze; model.freeze=[*] model.unfreeze=[fc] trains only fc");
}

std::string FreezeSettings::apply(torch::nn::Module& model) const {
  if (freeze.empty() && !unfreeze.empty()) bad_input("model.unfreeze lists exceptions to model.freeze, which is unset");
  if (freeze.empty()) return "";
  const NamedTensors state = model_state(model);
  std::vector<std::string> keys;
  for (const auto& [key, tensor] : state) keys.push_back(key);
  for (const std::string& pattern : freeze) require_match("model.freeze", pattern, keys);
  for (const std::string& pattern : unfreeze) require_match("model.unfreeze", pattern, keys);

  // By tensor, because tied weights have several keys.
  std::set<const c10::TensorImpl*> chosen;
  const auto is_chosen = [&](const at::Tensor& tensor) { return chosen.contains(tensor.unsafeGetTensorImpl()); };
  const auto any_matches = [](const std::vector<std::string>& patterns, const std::string& key) {
    return std::ranges::any_of(patterns, [&](const std::string& pattern) { return matches_key(pattern, key); });
  };
  for (const auto& [key, tensor] : state) {
    if (any_matches(freeze, key)) chosen.insert(tensor.unsafeGetTensorImpl());
  }
  for (const auto& [key, tensor] : state) {
    if (any_matches(unfreeze, key)) chosen.erase(tensor.unsafeGetTensorImpl());
  }

  for (const auto& [key, buffer] : buffers_written_in_place(model)) {
    if (!is_chosen(buffer) || !key.ends_with("running_mean")) continue;
    bad_input(
        "model.freeze cannot stop the running statistics '{}', because this model updates them itself; write it with "
        "lockstep_export.save, or let them move with model.unfreeze=[*running_*]",
        key);
  }
  int64_t norms = 0;
  for (const auto& layer : RunningStatistics::layers_of(model)) {
    layer->frozen = is_chosen(layer->running_mean) || is_chosen(layer->running_var);
    norms += layer->frozen ? 1 : 0;
  }
  int64_t values = 0;
  bool trains_any = false;
  for (const at::Tensor& parameter : model.parameters()) {
    if (parameter.requires_grad() && is_chosen(parameter)) values += parameter.requires_grad_(false).numel();
    trains_any = trains_any || parameter.requires_grad();
  }
  if (!trains_any) bad_input("model.freeze leaves no parameter to train; name those to train in model.unfreeze");
  return fmt::format("froze {}, and the running statistics of {}", format_count(values, "parameter"),
                     format_count(norms, "batch norm"));
}

}  // namespace lockstep
