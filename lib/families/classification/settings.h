#pragma once

#include <string>
#include <vector>

#include "lib/families/classification/import/generated.h"
#include "lib/families/classification/models/resnet.h"
#include "lib/families/classification/transforms.h"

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

  void declare(Schema& schema);
  std::string model_name() const { return model.arch; }

  /// Fills in the unset settings from the training data, and throws an InputError if the settings conflict.
  void resolve(const Description& training_data);
};

}  // namespace lockstep::classification
