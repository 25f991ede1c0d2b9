#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include "lib/core/error.h"
#include "lib/data/bands.h"
#include "lib/data/pixel_reader.h"
#include "lib/families/classification/family.h"
#include "lib/families/classification/image_file.h"
#include "lib/families/classification/import/naming.h"
#include "lib/family/finite_prediction.h"
#include "lib/formats/raster.h"

namespace lockstep::classification {

PredictionFiles Classification::prediction_files(const Path& input) {
  return is_named_like_an_image(input) ? PredictionFiles::named_after(input, {".json"}) : PredictionFiles{};
}

std::string Classification::predict(const Ensemble<Model>& models, std::span<const Path> inputs,
                                    std::span<const Path> outputs) const {
  Model& model = models.only();
  const Path& input = inputs[0];
  const Depth depth = depth_.to_predict();
  if (depth.is_full()) with_context(input, [&] { note_if_other_type(open_raster(input)->info(), depth_, input); });
  const Array file = depth.is_full() ? read_at_full_depth(input, depth) : read_as_jpeg_or_png(input, depth);
  const Sample sample = with_context(input, [&] { return transform(file, depth, Purpose::validate, /*key=*/0); });
  Batch batch = collate({&sample, 1});
  batch.tensors["images"] = batch["images"].to(model.device());
  const at::Tensor probabilities = logits(model, batch)[0].cpu().softmax(0);
  check_prediction_is_finite(probabilities, input);
  const auto [chances, classes] = probabilities.topk(std::min<int64_t>(5, classes_));

  const std::vector<std::string> names =
      settings_.predict_classes.empty() ? class_names_ : read_class_names(settings_.predict_classes);
  if (!settings_.predict_classes.empty() && std::ssize(names) != classes_)
    bad_input("predict.classes: {} has {} names, but the model has {} classes", settings_.predict_classes, names.size(),
              classes_);

  Json best = Json::array();
  std::vector<std::string> shown;
  for (int64_t i = 0; i < classes.numel(); ++i) {
    const auto label = classes[i].item<int64_t>();
    const std::string name = label < std::ssize(names) ? names[label] : std::to_string(label);
    best.push_back({{"class", label}, {"name", name}, {"probability", chances[i].item<double>()}});
    shown.push_back(fmt::format("{} {:.1f}%", name, 100 * chances[i].item<double>()));
  }
  write_json(outputs[0], best);
  return fmt::format("{}", fmt::join(shown, ", "));
}

Illustration Classification::illustrate(Model& model, const Reader& reader, const Draw& draw) const {
  const Sample sample = load(reader, draw);
  const auto [chance, label] = logits(model, collate({&sample, 1}))[0].softmax(0).max(0);
  const auto name = [&](int64_t number) {
    return number < std::ssize(class_names_) ? class_names_[number] : std::to_string(number);
  };
  return {{depth_.is_full() ? draw_standardised(sample.values) : sample.image},
          fmt::format("{} {:.0f}%, {}", name(label.item<int64_t>()), 100 * chance.item<double>(),
                      label.item<int64_t>() == sample.label ? "right" : "but the label is " + name(sample.label))};
}

}  // namespace lockstep::classification
