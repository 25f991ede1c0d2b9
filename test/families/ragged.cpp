// test/train/test_ragged_family.py has the same model and loss in Python.

#include <ATen/ATen.h>

#include <cstring>

#include "lib/core/error.h"
#include "lib/family/make_entry.h"
#include "lib/nn/layers.h"
#include "test/families/families.h"

namespace lockstep::test {
namespace {

constexpr int64_t kFeatures = 4;
constexpr int64_t kHidden = 8;
constexpr int64_t kClasses = 3;
constexpr int64_t kSteps = 5;
constexpr int64_t kMostNodes = 7;

/// Graphs of 2 to 7 nodes. A node has a class or is ignored (-1); a graph has 0 to 5 future values.
class Graphs : public Items {
 public:
  Graphs(int64_t size, bool alike, Key key) : size_(size), alike_(alike), key_(key) {}

  const Description& description() const override { return description_; }
  int64_t size() const override { return size_; }
  int64_t typical_bytes() const override { return 256; }
  uint64_t stamp(int64_t item) const override { return make_key(key_, item); }

  Record convert(int64_t item) const override {
    Random random(stamp(item));
    const int64_t nodes = alike_ ? kMostNodes : 2 + random.below(kMostNodes - 1);
    const auto fill = [](const Shape& shape, const auto& value) {
      Array array = Array::zeros(DType::float64, shape);
      for (size_t at = 0; at < array.bytes.size(); at += sizeof(double)) {
        const auto number = static_cast<double>(value());
        std::memcpy(&array.bytes[at], &number, sizeof number);
      }
      return array;
    };
    const auto real = [&] { return random.uniform(-1, 1); };
    return {fill({nodes, kFeatures}, real), fill({nodes}, [&] { return random.below(kClasses + 1) - 1; }),
            fill({alike_ ? kSteps : random.below(kSteps + 1)}, real)};
  }

 private:
  int64_t size_;
  bool alike_;
  Key key_;
  Description description_{
      "ragged", {{"nodes", DType::float64, 2}, {"labels", DType::float64, 1}, {"future", DType::float64, 1}}};
};

struct Network : nn::Module {
  template <class Layer, class... Sizes>
  std::shared_ptr<Layer> add(const std::string& name, Sizes... sizes) {
    return register_module(name, std::make_shared<Layer>(sizes...));
  }

  std::shared_ptr<nn::Linear> embed = add<nn::Linear>("embed", kFeatures, kHidden);
  std::shared_ptr<nn::BatchNorm> norm = add<nn::BatchNorm>("norm", kHidden);
  std::shared_ptr<nn::Linear> rare = add<nn::Linear>("rare", kHidden, kHidden);
  std::shared_ptr<nn::Linear> classify = add<nn::Linear>("classify", kHidden, kClasses);
  std::shared_ptr<nn::Linear> unused = add<nn::Linear>("unused", kHidden, kHidden);
  std::shared_ptr<nn::BatchNorm> unused_norm = add<nn::BatchNorm>("unused_norm", kHidden);
  std::shared_ptr<nn::Linear> forecast = add<nn::Linear>("forecast", kHidden, kSteps);
  at::Tensor frozen = register_parameter("frozen", at::ones({3}), /*requires_grad=*/false);
};

class Ragged {
 public:
  static constexpr const char* kName = "ragged";
  using Model = Network;
  using Sample = NamedTensors;
  struct Settings {
    int64_t samples = 23;
    bool alike = false;
    bool skips = true;
    void declare(Schema& schema) {
      schema.add("data.generated.samples", samples, "Graphs in each split");
      schema.add("data.generated.alike", alike, "All graphs have the same sizes");
      schema.add("model.skips", skips, "Look at the batch, and leave out a layer that it does not need");
    }
    static std::string model_name() { return kName; }
  };

  Ragged(Settings& settings, const Description& /*data*/) : skips_(settings.skips) {}

  static std::vector<Importer> importers() { return {}; }
  static std::unique_ptr<Items> generate(const Settings& settings, const std::string& split) {
    return std::make_unique<Graphs>(settings.samples, settings.alike, make_key(split.size()));
  }
  static void check(const Reader& /*reader*/) {}
  static std::shared_ptr<Model> make_model() { return std::make_shared<Network>(); }

  static std::vector<std::string> load_pretrained(Model& /*model*/) { return {}; }
  static PredictionFiles prediction_files(const Path& /*input*/) { return {}; }
  static std::string predict(const Ensemble<Model>& /*models*/, std::span<const Path> /*inputs*/,
                             std::span<const Path> /*outputs*/) {
    fail("it takes no file");
  }

  LossLayout loss_layout() const {
    return {.terms = {{"node"}, {"future", 0.5}, {"dice", 2, true}},
            .counts = {"labelled", "present"},
            .global_sums = {{"overlap", {2, kClasses}}},
            .replayable = !skips_};
  }
  static ScoreLayout score_layout() { return {.counts = 1, .columns = 1, .rankings = {{"loss", false}}}; }

  static Sample load(const Reader& reader, const Draw& draw) {
    const auto stored = reader.open(draw.index);
    Sample sample;
    for (const char* field : {"nodes", "labels", "future"}) {
      const Array array = stored->read(field);
      sample[field] = at::empty(array.shape, at::kDouble);
      std::ranges::copy(array.bytes, static_cast<uint8_t*>(sample[field].data_ptr()));
    }
    sample["nodes"].add_(Random(draw.key).uniform(-0.1, 0.1));
    return sample;
  }

  static Batch collate(std::span<const Sample> samples) {
    std::map<std::string, std::vector<at::Tensor>> parts;
    for (int64_t graph = 0; const Sample& sample : samples) {
      const int64_t nodes = sample.at("nodes").size(0);
      for (const auto& [field, values] : sample) parts[field].push_back(values);
      parts["graph_of_node"].push_back(at::full({nodes}, graph, at::kLong));
      parts["in_large_graph"].push_back(at::full({nodes}, nodes == kMostNodes, at::kBool));
      parts["future_places"].push_back(at::arange(sample.at("future").size(0)) + kSteps * graph++);
    }
    Batch batch;
    for (const auto& [name, tensors] : parts) batch.tensors[name] = at::cat(tensors);
    batch.counts = {batch["labels"].ge(0).sum().item<int64_t>(), batch["future"].numel()};
    return batch;
  }

  Sums measure(Model& model, const Batch& batch) const {
    if (at::GradMode::is_enabled()) trace("train", batch.tensors);
    const at::ScalarType type = model.embed->weight.scalar_type();
    at::Tensor hidden = model.norm->forward(model.embed->forward(batch["nodes"].to(type)), nn::Activation::relu);
    if (const at::Tensor& large = batch["in_large_graph"]; !skips_ || large.any().item<bool>()) {
      hidden = hidden + model.rare->forward(hidden) * large.unsqueeze(1);
    }
    const at::Tensor log_chances = model.classify->forward(hidden).log_softmax(1);
    const at::Tensor truth = batch["labels"].unsqueeze(1).eq(at::arange(kClasses, hidden.device())).to(type);
    const at::Tensor chances = log_chances.exp() * truth.sum(1, /*keepdim=*/true);
    const at::Tensor pooled =
        at::zeros({batch.samples, kHidden}, hidden.options()).index_add(0, batch["graph_of_node"], hidden);
    const at::Tensor predicted = model.forecast->forward(pooled).flatten().index_select(0, batch["future_places"]);
    return {{"node", -(log_chances * truth).sum()},
            {"future", (predicted - batch["future"].to(type)).square().sum()},
            {"overlap", at::stack({(chances * truth).sum(0), (chances + truth).sum(0)})}};
  }

  static Terms loss(const Sums& sums, const Counts& counts) {
    const at::Tensor& overlap = sums.at("overlap");
    return {{"node", sums.at("node") / counts.at("labelled").clamp_min(1)},
            {"future", sums.at("future") / counts.at("present").clamp_min(1)},
            {"dice", 1 - (2 * overlap[0] / (overlap[1] + 1e-5)).mean()}};
  }

  MetricTotals score(Model& model, const Batch& batch) const {
    return {at::full({1}, batch.counts[0], at::kLong), measure(model, batch).at("node").view({1, 1})};
  }
  static Json summarise(const MetricTotals& totals) {
    return {{"loss", (totals.rows.sum() / totals.counts[0]).item<double>()}};
  }

 private:
  bool skips_;
};

}  // namespace

FamilyEntry ragged() { return make_family_entry<Ragged>(); }

}  // namespace lockstep::test
