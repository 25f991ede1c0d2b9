#include "lib/families/volume/settings.h"

#include <fmt/ranges.h>
#include "lib/family/predictor.h"
#include "lib/family/user_model.h"

namespace lockstep::volume {
namespace {

void take_from_data(const char* key, std::optional<int64_t>& setting, int64_t found) {
  if (setting.value_or(found) != found)
    bad_input("{} is {}, but the data needs {}; leave it unset", key, *setting, found);
  setting = found;
}

}  // namespace

void Settings::declare(Schema& schema) {
  declare_architecture(schema, arch, {"unet3d"}, script);
  schema
      .add("model.width", widths.first,
           "unet3d only: number of channels in the first stage; each later stage doubles it, up to model.max_width")
      .within(1, 4096);
  schema.add("model.max_width", widths.most, "unet3d only: maximum number of channels in any stage").within(1, 4096);
  schema.add("model.channels", channels,
             "Number of input channels; taken from the training data, and must match the data if set");
  schema.add("model.classes", outputs,
             "Number of outputs: the labels including the background, or else the regions of data.regions; taken from "
             "the data, and must match the data if set");
  schema
      .add("model.spacing", spacing,
           "Voxel spacing in mm, in the axis order of data.patch, from which the U-Net's strides and kernel sizes are "
           "planned; it resamples no data; unset means the training data's spacing")
      .length(3)
      .within(1e-9, 1e9);
  schema
      .add("model.pretrained", pretrained,
           "File of pretrained weights (safetensors or torch.save) that a new run starts from; unset means random "
           "initialisation")
      .may_change_on_resume();
  targets.declare(schema);
  transforms.declare(schema);
  generated.declare(schema);
  loss.declare(schema);
  schema
      .add("validate.patches", quick_patches,
           "Validate on this many fixed patches of each case, and on whole volumes only in the last validation and in "
           "trainer eval; 0 means whole volumes every time")
      .within(0, 1000);
  schema.add("validate.mirror", mirror_windows,
             "Test-time augmentation: average each sliding window's logits over its 8 flips, in validation and in "
             "trainer predict");
  schema
      .add("validate.memory_gib", memory_gib,
           "GiB of logits that a sliding window may hold, in validation and in trainer predict; a volume that needs "
           "more is cut into columns, and the windows on their borders are computed twice")
      .at_least(1e-6);
  declare_pictures(schema, predict.pictures);
  schema.add("predict.probabilities", predict.probabilities,
             "Also write NAME.probabilities.nii, with a float32 channel for each label or region");
  schema.add("predict.largest_component", predict.largest_component,
             "Keep only the largest connected component of each label, and make the others background");
}

Topology Settings::resolve(const Plan& plan, int64_t target_outputs) {
  script.resolve(arch);
  if (is_user_model(arch)) loss.deep_supervision = false;
  loss.terms.check(target_outputs, has_user_loss(arch, script), LossSettings().terms.dice_weight);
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
