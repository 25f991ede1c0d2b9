#include <ATen/ATen.h>

#include "lib/core/error.h"
#include "lib/core/notices.h"
#include "lib/data/bands.h"
#include "lib/data/pixel_reader.h"
#include "lib/data/readable_names.h"
#include "lib/families/classification/family.h"
#include "lib/families/classification/image_file.h"
#include "lib/families/classification/results.h"
#include "lib/formats/raster.h"

namespace lockstep::classification {
namespace {

/// A model may have more classes than its data has names.
std::vector<std::string> padded_with_numbers(std::vector<std::string> names, size_t classes) {
  while (names.size() < classes) names.push_back(std::to_string(names.size()));
  names.resize(classes);
  return names;
}

}  // namespace

class Classification::ImagePredictor : public Predictor {
 public:
  ImagePredictor(const Classification& family, const Ensemble<Model>& models)
      : family_(family),
        models_(models),
        format_(padded_with_numbers(family.class_names_, family.classes_), family.names_to_show(),
                family.settings_.top_k) {}

  PredictionFiles files(const Path& input) const override { return prediction_files(input); }
  std::vector<std::string> outputs_of_packed(const Path& name) const override {
    return PredictionFiles::named_after(name, {".json"}).outputs;
  }

  bool choose_table(const std::string& extension) override {
    if (extension == ".csv") format_.kind = ResultFormat::Kind::csv;
    if (extension == ".h5" || extension == ".hdf5") format_.kind = ResultFormat::Kind::hdf5;
    return format_.kind != ResultFormat::Kind::json_files;
  }
  void write_table(const Path& path, std::span<const TableRecord> records) const override {
    format_.write_table(path, records);
  }

  bool takes_batches() const override { return true; }
  std::string identity() const override { return to_text(format_.names()); }
  std::string memory_advice() const override { return "lower validate.batch, or set data.val.resize"; }

  std::any read(const PredictionSample& sample) const override {
    const auto [image, depth] = sample.split != nullptr ? read_packed(sample) : read_file(sample.inputs[0]);
    return with_context(sample.name, [&] { return family_.transform(image, depth, Purpose::validate, /*key=*/0); });
  }

  std::vector<std::string> predict(std::span<const PredictionSample> samples) const override {
    std::vector<std::string> results;
    // Without data.val.center_crop the images may differ in size, and only neighbours of one size are run together.
    while (results.size() < samples.size()) {
      std::vector<Sample> images;
      for (const PredictionSample& sample : samples.subspan(results.size())) {
        const auto& image = std::any_cast<const Sample&>(sample.loaded);
        if (!images.empty() && image.image.size != images.front().image.size) break;
        images.push_back(image);
      }
      std::ranges::move(predict_alike(samples.subspan(results.size(), images.size()), images),
                        std::back_inserter(results));
    }
    return results;
  }

 private:
  std::pair<Array, Depth> read_file(const Path& path) const {
    const Depth depth = family_.depth_.to_predict();
    if (!depth.is_full()) return {read_as_jpeg_or_png(path, depth), depth};
    with_context(path, [&] { note_if_other_type(open_raster(path)->info(), family_.depth_, path); });
    return {read_at_full_depth(path, depth), depth};
  }

  std::pair<Array, Depth> read_packed(const PredictionSample& sample) const {
    const Description& description = sample.split->description();
    const Depth depth = Depth::of(description);
    check_same_scale(depth, family_.depth_, sample.split->name());
    if (!holds_files(description) && !depth.is_full() && channels_of(description) != family_.channels_) {
      bad_input("{} has images of {} channels, but model.channels is {}", sample.split->name(),
                channels_of(description), family_.channels_);
    }
    return {sample.split->open(sample.index)->read("image"), depth};
  }

  std::vector<std::string> predict_alike(std::span<const PredictionSample> samples,
                                         std::span<const Sample> images) const {
    Batch batch = collate(images);
    batch.tensors["images"] = batch["images"].to(models_.front()->device());
    const bool wants_embeddings = format_.kind == ResultFormat::Kind::hdf5;
    std::vector<at::Tensor> embeddings;
    const at::Tensor logits = with_context(samples.front().name, [&] {
      return family_.averaged_logits(models_, batch, wants_embeddings ? &embeddings : nullptr);
    });
    if (wants_embeddings && embeddings.empty())
      note_warning("no embeddings", "the model", "its last layer is not known, so the file has no embeddings");
    return format_.put(samples, logits.cpu(), embeddings.empty() ? at::Tensor() : at::cat(embeddings, 1).cpu());
  }

  const Classification& family_;
  const Ensemble<Model>& models_;
  ResultFormat format_;
};

std::vector<std::string> Classification::names_to_show() const {
  if (settings_.predict_classes.empty()) return padded_with_numbers(readable_names_, classes_);
  return with_context("predict.classes", [&] {
    return read_readable_names(settings_.predict_classes, padded_with_numbers(class_names_, classes_));
  });
}

std::unique_ptr<Predictor> Classification::make_predictor(const Ensemble<Model>& models) const {
  return std::make_unique<ImagePredictor>(*this, models);
}

PredictionFiles Classification::prediction_files(const Path& input) {
  return is_named_like_an_image(input) ? PredictionFiles::named_after(input, {".json"}) : PredictionFiles{};
}

std::string Classification::predict(const Ensemble<Model>& models, std::span<const Path> inputs,
                                    std::span<const Path> outputs) const {
  return make_predictor(models)->predict_files(inputs, outputs);
}

Illustration Classification::illustrate(Model& model, const Reader& reader, const Draw& draw) const {
  const Sample sample = load(reader, draw);
  const auto [chance, label] = averaged_logits(std::array{&model}, collate({&sample, 1}))[0].softmax(0).max(0);
  const std::vector<std::string> names = names_to_show();
  return {{depth_.is_full() ? draw_standardised(sample.values) : sample.image},
          fmt::format("{}: {} {:.0f}%, {}", name_of_sample(reader, draw.index), names[label.item<int64_t>()],
                      100 * chance.item<double>(),
                      label.item<int64_t>() == sample.label ? "right" : "but the label is " + names[sample.label])};
}

}  // namespace lockstep::classification
