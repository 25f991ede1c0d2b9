#pragma once

#include "lib/families/forecasting/import/generated.h"
#include "lib/families/forecasting/models/forecaster.h"
#include "lib/family/predictor.h"

namespace lockstep::forecasting {

struct Settings {
  ModelSettings model;
  bool lanes = true;
  GeneratorSettings generated;
  std::string predict_maps;
  bool pictures = true;

  void declare(Schema& schema) {
    model.declare(schema);
    schema.add("data.lanes", lanes,
               "Give the model the map's lanes as input; becomes false if the training data has no lanes");
    generated.declare(schema);
    schema.add(
        "predict.maps", predict_maps,
        "Folder with Argoverse 1's vector maps, for trainer predict; unset means the folder map_files in or above "
        "the input's folder");
    declare_pictures(schema, pictures);
  }
  std::string model_name() const { return model.arch + (model.is_devkit() ? "_devkit" : ""); }
};

}  // namespace lockstep::forecasting
