#include "lib/families/volume/settings.h"

#include <fmt/ranges.h>

#include "lib/core/notices.h"
#include "lib/families/volume/models/segmamba.h"
#include "lib/family/predictor.h"
#include "lib/family/user_model.h"

namespace lockstep::volume {
namespace {

void take_from_data(const char* key, std::optional<int64_t>& setting, int64_t found) {
  if (setting.value_or(found) != found)
    bad_input("{} is {}, but the data needs {}; leave it unset", key, *setting, found);
  setting = found;
}

/// SegMamba's shape is fixed, so only the patch of the topology counts.
Topology plan_segmamba(Transforms& transforms, const Spacing& spacing) {
  Topology topology(transforms.patch_size(), spacing);
  topology.patch = segmamba_patch(transforms.patch_size());
  if (topology.patch != transforms.patch_size()) {
    note("patch of segmamba", "data.patch",
         fmt::format("rounded up from {} to {}, because segmamba needs sides that are multiples of 16, and a multiple "
                     "of 32,768 voxels",
                     transforms.patch, topology.patch));
  }
  transforms.patch.assign(topology.patch.begin(), topology.patch.end());
  transforms.resolve();
  return topology;
}

}  // namespace

void Settings::declare(Schema& schema) {
  declare_architecture(schema, arch, {"unet3d", kSegMamba}, script);
  schema
      .add("model.width", widths.first,
           "Number of channels in the first stage, which each later stage doubles; the default for segmamba is 48")
      .within(1, 4096)
      .default_from([this] {
        if (arch == kSegMamba) widths.first = SegMambaOptions().width;
      });
  schema.add("model.depths", depths, "segmamba only: number of Mamba layers in each of the four stages")
      .length(4)
      .within(0, 64);
  schema
      .add("model.recompute", recomputes,
           "segmamba only: compute the Mamba stages and the first encoder again in the backward pass (activation "
           "checkpointing); it saves 40 % of the memory of the activations, and a step takes slightly longer")
      .may_change_on_resume();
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
  schema.add("validate.regions", scored_regions,
             "Sets of labels to score, in the syntax of data.regions, such as 'WT=1,2,3 TC=1,3 ET=3' for a model that "
             "is trained on the labels; unset means the model's own outputs");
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
  if (arch != "unet3d") loss.deep_supervision = false;
  if (depths.empty()) bad_input("model.depths is empty, but must be a list of 4 numbers");
  loss.terms.check(target_outputs, has_user_loss(arch, script), LossSettings().terms.dice_weight);
  take_from_data("model.channels", channels, std::ssize(plan.channels));
  take_from_data("model.classes", outputs, target_outputs);
  if (spacing.empty()) spacing.assign(plan.spacing.begin(), plan.spacing.end());
  if (transforms.patch.empty()) transforms.patch.assign(plan.patch.begin(), plan.patch.end());
  const Spacing between{spacing[0], spacing[1], spacing[2]};
  if (arch == kSegMamba) return plan_segmamba(transforms, between);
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
