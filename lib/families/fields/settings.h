#pragma once

#include "lib/families/fields/import/sources.h"
#include "lib/nn/script.h"

namespace lockstep::fields {

struct Settings {
  std::string arch = "unet";
  nn::ScriptSettings script;
  std::string pretrained;
  std::optional<int64_t> channels;
  std::optional<int64_t> outputs;
  std::vector<std::string> padding;
  std::vector<int64_t> widths = {16, 32, 64};
  int64_t norm_groups = 0;
  int64_t width = 32;
  int64_t layers = 4;
  std::vector<int64_t> modes;
  int64_t history = 4;
  bool input_changes = false;
  bool coordinates = false;
  std::vector<int64_t> crop;
  GeneratorSettings generated;
  std::string loss = "mse";
  int64_t rollout = 1;
  int64_t predict_steps = 0;
  std::optional<int64_t> predict_start;
  std::string predict_axes;

  void declare(Schema& schema);
  std::string model_name() const { return arch; }
  /// Fills in the settings that come from the data, and throws an InputError if the settings do not fit it.
  void resolve(const Plan& plan);
};

}  // namespace lockstep::fields
