#pragma once

#include "lib/families/points/import/generated.h"
#include "lib/families/points/metrics.h"
#include "lib/families/points/models/upsampler.h"
#include "lib/families/points/transforms.h"

namespace lockstep::points {

struct Settings {
  ModelSettings model;
  Transforms transforms;
  GeneratorSettings generated;
  std::string chamfer = "squared";
  Metrics metrics;
  std::string predict_format = "same";
  bool pictures = true;

  void declare(Schema& schema);
  std::string model_name() const { return model.arch; }
};

}  // namespace lockstep::points
