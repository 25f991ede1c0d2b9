#include "lib/families/volume/settings.h"

#include <fmt/ranges.h>
#include "lib/nn/user_model.h"

namespace lockstep::volume {
namespace {

void take_from_data(const char* key, std::optional<int64_t>& setting, int64_t found) {
  if (setting.value_or(found) != found) bad_input("{} is {}, but the data needs {}", key, *setting, found);
  setting = found;
}

}  // namespace

void Settings::declare(Schema& schema) {
  schema.add("model.arch", arch, "The network").one_of(nn::with_user_model_archs({"unet3d"}));
  script.declare(schema);
  schema.add("model.width", widths.first, "Channels of the first stage; each further one has twice as many")
      .within(1, 4096);
  schema.add("model.max_width", widths.most, "But none more than this").within(1, 4096);
  schema.add("model.channels", channels, "Of the input; from the data");
  schema.add("model.classes", outputs, "Outputs: labels with the background, or regions; from the data");
  schema.add("model.spacing", spacing, "With the patch it decides strides and kernels; by default the data's")
      .length(3)
      .within(1e-9, 1e9);
  schema.add("model.pretrained", pretrained, "A file of weights to start from").may_change_on_resume();
  targets.declare(schema);
  transforms.declare(schema);
  generated.declare(schema);
  loss.declare(schema);
  schema
      .add("validate.patches", quick_patches,
           "If set, so many fixed patches of each case, and whole volumes only at the end")
      .within(0, 1000);
  schema.add("validate.mirror", mirror_windows, "Averages each window over its eight flips, in predict too")
      .may_change_on_resume();
}

Topology Settings::resolve(const Plan& plan, int64_t target_outputs) {
  script.resolve(arch);
  if (nn::is_user_model(arch)) loss.deep_supervision = false;
  take_from_data("model.channels", channels, std::ssize(plan.channels));
  take_from_data("model.classes", outputs, target_outputs);
  if (spacing.empty()) spacing.assign(plan.spacing.begin(), plan.spacing.end());
  if (transforms.patch.empty()) transforms.patch.assign(plan.patch.begin(), plan.patch.end());
  const Spacing between{spacing[0], spacing[1], spacing[2]};
  // Rounding up may allow a further stage. The stored patch must give the same network again.
  Topology topology(transforms.patch_size(), between);
  while (topology.patch != transforms.patch_size()) {
    transforms.patch.assign(topology.patch.begin(), topology.patch.end());
    topology = Topology(topology.patch, between);
  }
  if (topology.stages.size() < 2)
    bad_input("data.patch is {}, too small for a U-Net; give it two sides of 8 or more", transforms.patch);
  transforms.resolve();
  return topology;
}

}  // namespace lockstep::volume
