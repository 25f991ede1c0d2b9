#include <ATen/ATen.h>

#include <algorithm>

#include "lib/core/error.h"
#include "lib/core/long_work.h"
#include "lib/core/text.h"
#include "lib/data/cloud_files.h"
#include "lib/families/points/family.h"
#include "lib/families/points/import/sources.h"
#include "lib/families/points/patches.h"
#include "lib/family/finite_prediction.h"
#include "lib/formats/raster.h"
#include "lib/imaging/cloud_picture.h"

namespace lockstep::points {

class Points::CloudPredictor : public Predictor {
 public:
  CloudPredictor(const Points& family, const Ensemble<Model>& models) : family_(family), models_(models) {
    models.only();
  }

  PredictionFiles files(const Path& input) const override { return family_.prediction_files(input); }
  std::vector<std::string> outputs_of_packed(const Path& name) const override {
    return family_.prediction_files(is_named_like_a_cloud(name) ? name : Path(name).concat(".ply")).outputs;
  }

  std::any read(const PredictionSample& sample) const override {
    Geometry cloud = sample.split != nullptr ? Geometry{as_points(read_view(*sample.split->open(sample.index), 0))}
                                             : read_cloud(sample.inputs[0]);
    check_cloud(cloud, kFewestPoints, sample.name, "");
    return cloud;
  }

  std::vector<std::string> predict(std::span<const PredictionSample> samples) const override {
    const PredictionSample& sample = samples[0];
    const auto& cloud = std::any_cast<const Geometry&>(sample.loaded);
    const std::vector<Patch> patches =
        cover_with_patches(cloud.points, family_.settings_.transforms.input_points.value());
    std::vector<Point> dense(cloud.points.size() * Model::kFactor);
    for (size_t i = 0; i < patches.size(); ++i) {
      report_long_work(static_cast<double>(i) / static_cast<double>(patches.size()));
      upsample(patches[i], cloud, sample.name, dense);
    }
    write_cloud(sample.outputs[0], dense);
    if (const auto path = sample.further_output(".png")) write_png(*path, draw_clouds({cloud.points, dense}));
    return {fmt::format("{} to {} points{}{}", format_count(std::ssize(cloud.points)), format_count(std::ssize(dense)),
                        patches.size() > 1 ? ", in " + format_count(std::ssize(patches), "patch") : "",
                        cloud.dropped > 0 ? fmt::format("; dropped {} with NaN or infinite coordinates",
                                                        format_count(cloud.dropped, "point"))
                                          : "")};
  }

 private:
  /// Writes the children of the patch's own points into `dense`.
  void upsample(const Patch& patch, const Geometry& cloud, const std::string& name, std::vector<Point>& dense) const {
    Model& model = models_.only();
    const auto& [members, own] = patch;
    std::vector<Point> places;
    places.reserve(members.size());
    for (const int64_t member : members) places.push_back(cloud.points[member]);
    const Frame frame = Frame::of(places);
    frame.carry(places, family_.training_frame_);
    const at::Tensor output = model.forward(as_tensor(places).to(model.options()).unsqueeze(0)).dense[0].cpu();
    check_prediction_is_finite(output, name);
    const std::vector<Point> children = as_points(output);
    for (size_t i = 0; i < own * Model::kFactor; ++i)
      dense[members[i / Model::kFactor] * Model::kFactor + i % Model::kFactor] =
          family_.training_frame_.carry(children[i], frame);
  }

  const Points& family_;
  const Ensemble<Model>& models_;
};

std::unique_ptr<Predictor> Points::make_predictor(const Ensemble<Model>& models) const {
  return std::make_unique<CloudPredictor>(*this, models);
}

PredictionFiles Points::prediction_files(const Path& input) const {
  if (!is_cloud_file(input)) return {};
  const std::string own = is_named_like_hdf5(input) ? ".ply" : input.extension();
  PredictionFiles files = PredictionFiles::named_after(
      input, {settings_.predict_format == "same" ? own : "." + settings_.predict_format, ".png"});
  if (!settings_.pictures) files.outputs.pop_back();
  return files;
}

std::string Points::predict(const Ensemble<Model>& models, std::span<const Path> inputs,
                            std::span<const Path> outputs) const {
  return make_predictor(models)->predict_files(inputs, outputs);
}

Illustration Points::illustrate(Model& model, const Reader& reader, const Draw& draw) const {
  const Clouds clouds = load(reader, draw).clouds;
  const at::Tensor dense = model.forward(clouds.input.to(model.options()).unsqueeze(0)).dense[0];
  return {{draw_clouds({as_points(clouds.input), as_points(dense), as_points(clouds.target)})},
          reader.open(draw.index)->read("name").text() + ": input, prediction, target"};
}

}  // namespace lockstep::points
