#include "lib/families/points/settings.h"
#include "lib/family/predictor.h"

namespace lockstep::points {

void Settings::declare(Schema& schema) {
  model.declare(schema);
  transforms.declare(schema);
  generated.declare(schema);
  schema
      .add("loss.chamfer", chamfer,
           "Form of the Chamfer loss; squared adds the mean squared distances of the two directions, and unsquared "
           "averages their mean distances")
      .one_of({"squared", "unsquared"});
  metrics.declare(schema);
  schema
      .add("predict.format", predict_format,
           "File format that trainer predict writes; same means the input's format, or PLY for an HDF5 input")
      .one_of({"same", "ply", "pcd", "xyz", "npy"});
  declare_pictures(schema, pictures);
}

}  // namespace lockstep::points
