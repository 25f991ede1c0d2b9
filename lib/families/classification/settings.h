#pragma once

#include <string>
#include <vector>

#include "lib/families/classification/import/generated.h"
#include "lib/families/classification/mixing.h"
#include "lib/families/classification/models/resnet.h"
#include "lib/families/classification/transforms.h"
#include "lib/family/class_loss.h"

namespace lockstep::classification {

struct Settings {
  ModelSettings model;
  Transforms train;
  Transforms val;
  std::vector<double> mean;
  std::vector<double> deviation;
  GeneratorSettings generated;
  double label_smoothing = 0;
  double auxiliary_weight = 0.4;
  std::string predict_classes;
  bool mirror = false;
  std::optional<int64_t> top_k;
  Mixing mixing;
  ClassLoss loss;

  void declare(Schema& schema);
  std::string model_name() const { return model.arch; }

  /// See FamilySetup::weigh_classes().
  void weigh_classes(const std::function<std::vector<double>()>& count_samples);
  /// Fills in the unset settings from the training data, and throws an InputError if the settings conflict.
  void resolve(const Description& training_data);
};

}  // namespace lockstep::classification
