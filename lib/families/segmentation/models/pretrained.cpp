#include "lib/weights/pretrained.h"

#include "lib/core/error.h"
#include "lib/families/segmentation/models/isdnet.h"
#include "lib/families/segmentation/models/shallow_branch.h"
#include "lib/family/model_state.h"

namespace lockstep::segmentation {
namespace {

constexpr const char* kBackbone = "backbone.";

/// What a file of a whole network has under `prefix`, or else all of it.
NamedTensors part_or_whole(const NamedTensors& weights, const std::string& prefix) {
  const NamedTensors part = under_prefix(weights, prefix);
  return part.empty() ? weights : part;
}

void fit_backbone(NamedTensors& weights, const std::string& prefix, const std::string& stem, int64_t bands,
                  const std::string& where) {
  for (const auto& [name, key] : {std::pair{"v1c", "stem.0.weight"}, {"7x7", "conv1.weight"}}) {
    const auto first = weights.find(prefix + key);
    if (first == weights.end()) continue;
    if (stem != name) bad_input("{} has the {} stem, but model.stem is {}; set model.stem={}", where, name, stem, name);
    first->second = fit_input_channels(first->second, bands);
  }
}

// The branch sees two residuals of each band. An ImageNet file's filters serve both, and are not halved.
void fit_stdc(NamedTensors& weights, const std::string& prefix, int64_t bands) {
  const auto first = weights.find(prefix + "features.0.conv.weight");
  if (first == weights.end() || first->second.dim() != 4) return;
  const std::vector<at::Tensor> halves = first->second.chunk(first->second.size(1) % 2 == 0 ? 2 : 1, /*dim=*/1);
  first->second = at::cat({fit_input_channels(halves.front(), bands), fit_input_channels(halves.back(), bands)}, 1);
}

/// The last layers that were made for other classes or bands start anew.
void drop_other_heads(NamedTensors& weights, const NamedTensors& state) {
  std::erase_if(weights, [&](const auto& entry) {
    const auto& [key, tensor] = entry;
    const bool is_last = key.find(".conv_out.") != std::string::npos || key.ends_with(".conv_seg.weight") ||
                         key.ends_with(".conv_seg.bias");
    return is_last && state.contains(key) && state.at(key).sizes() != tensor.sizes();
  });
}

}  // namespace

std::vector<std::string> load_pretrained(IsdNet& model, const ModelSettings& settings, int64_t bands) {
  const NamedTensors state = model_state(model);
  std::vector<std::string> reports;
  const auto load = [&](const char* key, const std::string& path,
                        const std::function<std::string(NamedTensors)>& action) {
    if (!path.empty())
      reports.push_back(fmt::format("{}: {}", key, with_context(key, [&] { return action(read_weights(path)); })));
  };
  load("model.pretrained", settings.pretrained, [&](NamedTensors weights) {
    if (settings.arch == nn::kScriptArch) return load_matching(weights, state, settings.pretrained);
    // An official checkpoint has each STDC tensor a second time, under x2 to x16.
    std::erase_if(weights,
                  [](const auto& entry) { return entry.first.starts_with(std::string(ShallowBranch::kPrefix) + "x"); });
    fit_backbone(weights, kBackbone, settings.stem, bands, settings.pretrained);
    fit_stdc(weights, ShallowBranch::kPrefix, bands);
    drop_other_heads(weights, state);
    return load_matching(weights, state, settings.pretrained);
  });
  load("model.pretrained_backbone", settings.pretrained_backbone, [&](const NamedTensors& file) {
    NamedTensors weights = part_or_whole(file, kBackbone);
    fit_backbone(weights, "", settings.stem, bands, settings.pretrained_backbone);
    return load_matching(weights, under_prefix(state, kBackbone), settings.pretrained_backbone);
  });
  load("model.pretrained_stdc", settings.pretrained_stdc, [&](const NamedTensors& file) {
    NamedTensors weights = part_or_whole(file, ShallowBranch::kPrefix);
    fit_stdc(weights, "", bands);
    return load_matching(weights, under_prefix(state, ShallowBranch::kPrefix), settings.pretrained_stdc);
  });
  return reports;
}

}  // namespace lockstep::segmentation
