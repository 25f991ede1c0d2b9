#include <ATen/ATen.h>

#include <algorithm>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/data/cloud_files.h"
#include "lib/families/points/family.h"
#include "lib/families/points/import/sources.h"
#include "lib/families/points/patches.h"
#include "lib/family/finite_prediction.h"
#include "lib/formats/raster.h"
#include "lib/imaging/cloud_picture.h"

namespace lockstep::points {

PredictionFiles Points::prediction_files(const Path& input) const {
  if (!is_cloud_file(input)) return {};
  const std::string own = is_named_like_hdf5(input) ? ".ply" : input.extension();
  return PredictionFiles::named_after(
      input, {settings_.predict_format == "same" ? own : "." + settings_.predict_format, ".png"});
}

std::string Points::predict(const Ensemble<Model>& models, std::span<const Path> inputs,
                            std::span<const Path> outputs) const {
  Model& model = models.only();
  const Path& input = inputs[0];
  const Geometry cloud = read_cloud(input);
  check_cloud(cloud, kFewestPoints, input, "");
  const std::vector<Patch> patches = cover_with_patches(cloud.points, settings_.transforms.input_points.value());
  std::vector<Point> dense(cloud.points.size() * Model::kFactor);
  for (const auto& [members, own] : patches) {
    std::vector<Point> places;
    places.reserve(members.size());
    for (const int64_t member : members) places.push_back(cloud.points[member]);
    const Frame frame = Frame::of(places);
    frame.carry(places, training_frame_);
    const at::Tensor output = model.forward(as_tensor(places).to(model.options()).unsqueeze(0)).dense[0].cpu();
    check_prediction_is_finite(output, input);
    const std::vector<Point> children = as_points(output);
    for (size_t i = 0; i < own * Model::kFactor; ++i)
      dense[members[i / Model::kFactor] * Model::kFactor + i % Model::kFactor] =
          training_frame_.carry(children[i], frame);
  }
  write_cloud(outputs[0], dense);
  write_png(outputs[1], draw_clouds({cloud.points, dense}));
  return fmt::format("{} to {} points{}{}", format_count(std::ssize(cloud.points)), format_count(std::ssize(dense)),
                     patches.size() > 1 ? ", in " + format_count(std::ssize(patches), "patch") : "",
                     cloud.dropped > 0 ? fmt::format("; dropped {} with NaN or infinite coordinates",
                                                     format_count(cloud.dropped, "point"))
                                       : "");
}

Illustration Points::illustrate(Model& model, const Reader& reader, const Draw& draw) const {
  const Clouds clouds = load(reader, draw).clouds;
  const at::Tensor dense = model.forward(clouds.input.to(model.options()).unsqueeze(0)).dense[0];
  return {{draw_clouds({as_points(clouds.input), as_points(dense), as_points(clouds.target)})},
          reader.open(draw.index)->read("name").text() + ": input, prediction, target"};
}

}  // namespace lockstep::points
