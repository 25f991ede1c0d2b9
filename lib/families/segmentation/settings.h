#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/families/segmentation/import/generated.h"
#include "lib/families/segmentation/models/isdnet.h"
#include "lib/families/segmentation/transforms.h"
#include "lib/family/class_loss.h"

namespace lockstep::segmentation {

struct Settings {
  ModelSettings model;
  std::vector<int64_t> bands;
  std::vector<double> mean;
  std::vector<double> deviation;
  std::vector<int64_t> ignore;
  Transforms train;
  GeneratorSettings generated;
  double auxiliary_weight = 0.4;
  double recon_weight = 0.1;
  double affinity_weight = 1;
  std::optional<int64_t> tile;
  double overlap = 0.25;
  std::string absent_classes = "skip";
  bool blend = true;
  bool mirror = false;
  bool mirror_vertically = false;
  struct Predict {
    bool pictures = true;
    bool probabilities = false;
    bool largest_component = false;
    std::string masks = "numbers";
    std::vector<int64_t> codes;
  } predict;
  ClassLoss loss;

  void declare(Schema& schema);
  std::string model_name() const { return model.arch; }

  /// Fills in the unset settings from the training data, and throws an InputError if the settings conflict.
  void resolve(const Description& training_data);
};

}  // namespace lockstep::segmentation
