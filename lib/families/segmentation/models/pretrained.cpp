#include "lib/core/error.h"
#include "lib/families/segmentation/models/isdnet.h"
#include "lib/families/segmentation/models/shallow_branch.h"
#include "lib/family/pretrained_file.h"

namespace lockstep::segmentation {
namespace {

constexpr const char* kBackbone = "backbone.";
constexpr const char* kV1cStem = "stem.0.weight";
constexpr const char* k7x7Stem = "conv1.weight";
// STDC sees two Laplacian residuals of each band. An ImageNet file's filters serve both, and are not scaled down.
constexpr const char* kStdcStem = "features.0.conv.weight";

void check_stem(const NamedTensors& weights, const std::string& prefix, const std::string& stem,
                const std::string& path) {
  for (const auto& [name, key] : {std::pair{"v1c", kV1cStem}, {"7x7", k7x7Stem}}) {
    if (weights.contains(prefix + key) && stem != name)
      bad_input("{} has the {} stem, but model.stem is {}; set model.stem={}", path, name, stem, name);
  }
}

PretrainedFile whole_network(const Segmenter& model, const ModelSettings& settings) {
  if (const UserModel* user = model.user_model()) return user->pretrained_file(settings.pretrained);
  const std::string deep = kBackbone;
  const std::string shallow = ShallowBranch::kPrefix;
  return {.path = settings.pretrained,
          .heads = {{".conv_sr.conv_out.", "band"}, {".conv_out."}, {".conv_seg.weight"}, {".conv_seg.bias"}},
          .stems = {{deep + kV1cStem}, {deep + k7x7Stem}, {shallow + kStdcStem, /*has_two_inputs=*/true}},
          .prepare = [&settings, shallow](NamedTensors& weights, const NamedTensors& /*model_tensors*/) {
            // An official checkpoint has a second copy of each STDC tensor, under x2 to x16.
            std::erase_if(weights, [&](const auto& entry) { return entry.first.starts_with(shallow + "x"); });
            check_stem(weights, kBackbone, settings.stem, settings.pretrained);
          }};
}

PretrainedFile backbone(const ModelSettings& settings) {
  return {.setting = "model.pretrained_backbone",
          .path = settings.pretrained_backbone,
          .prefix = kBackbone,
          .stems = {{kV1cStem}, {k7x7Stem}},
          .prepare = [&](NamedTensors& weights, const NamedTensors& /*model_tensors*/) {
            check_stem(weights, "", settings.stem, settings.pretrained_backbone);
          }};
}

PretrainedFile stdc(const ModelSettings& settings) {
  return {.setting = "model.pretrained_stdc",
          .path = settings.pretrained_stdc,
          .prefix = ShallowBranch::kPrefix,
          .stems = {{kStdcStem, /*has_two_inputs=*/true}}};
}

}  // namespace

std::vector<std::string> load_pretrained(IsdNet& model, const ModelSettings& settings, int64_t /*bands*/) {
  std::vector<std::string> lines;
  for (const PretrainedFile& file : {whole_network(model, settings), backbone(settings), stdc(settings)}) {
    if (!file.path.empty()) lines.push_back(load_pretrained_file(model, file));
  }
  return lines;
}

}  // namespace lockstep::segmentation
