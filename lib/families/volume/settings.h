#pragma once

#include "lib/families/volume/import/generated.h"
#include "lib/families/volume/loss.h"
#include "lib/families/volume/transforms.h"
#include "lib/nn/script.h"

namespace lockstep::volume {

struct Settings {
  std::string arch = "unet3d";
  Widths widths;
  std::optional<int64_t> channels;
  std::optional<int64_t> outputs;
  std::vector<double> spacing;
  std::string pretrained;
  TargetSettings targets;
  Transforms transforms;
  GeneratorSettings generated;
  LossSettings loss;
  int64_t quick_patches = 0;
  bool mirror_windows = false;
  nn::ScriptSettings script;
  double memory_gib = 2;
  struct Predict {
    bool pictures = true;
    bool probabilities = false;
    bool largest_component = false;
  } predict;
  std::vector<int64_t> depths = {2, 2, 2, 2};
  bool recomputes = true;
  std::string scored_regions;

  void declare(Schema& schema);
  std::string model_name() const { return arch; }

  /// Fills in the settings that come from the data, and returns the network's shape. Throws an InputError if the
  /// settings do not fit the data.
  Topology resolve(const Plan& plan, int64_t target_outputs);
};

}  // namespace lockstep::volume
