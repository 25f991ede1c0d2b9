#include "lib/families/points/settings.h"

namespace lockstep::points {

void Settings::declare(Schema& schema) {
  model.declare(schema);
  transforms.declare(schema);
  generated.declare(schema);
  schema.add("loss.chamfer", chamfer, "Squared distances, both ways added; or unsquared ones, both ways averaged")
      .one_of({"squared", "unsquared"});
  metrics.declare(schema);
  schema.add("predict.format", predict_format, "What predict writes; same is the input's format, or PLY for HDF5")
      .one_of({"same", "ply", "pcd", "xyz", "npy"})
      .may_change_on_resume();
}

}  // namespace lockstep::points
