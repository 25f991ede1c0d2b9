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
  bool flip = false;
  std::optional<double> actor_radius;

  void declare(Schema& schema) {
    model.declare(schema);
    schema.add("data.lanes", lanes,
               "Give the model the map's lanes as input; becomes false if the training data has no lanes");
    schema
        .add("data.actor_radius", actor_radius,
             "Give the model only the actors within this many metres of the agent at the last observed step, which "
             "makes steps faster; unset means all")
        .at_least(0);
    schema.add("data.train.flip", flip, "Mirror each training scene from left to right with probability 0.5");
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
