#pragma once

#include "lib/families/forecasting/import/generated.h"
#include "lib/families/forecasting/models/forecaster.h"

namespace lockstep::forecasting {

struct Settings {
  ModelSettings model;
  bool lanes = true;
  GeneratorSettings generated;
  std::string predict_maps;

  void declare(Schema& schema) {
    model.declare(schema);
    schema.add("data.lanes", lanes, "False hides the map from the model; so it is if the training data has none");
    generated.declare(schema);
    schema.add("predict.maps", predict_maps, "The folder with Argoverse 1's maps; by default map_files near the input")
        .may_change_on_resume();
  }
  std::string model_name() const { return model.arch + (model.is_devkit() ? "_devkit" : ""); }
};

}  // namespace lockstep::forecasting
